// The stores that an engine was given: one thread fetches from them, and another writes behind.
// Whatever goes wrong there is counted and costs only time.
#pragma once

#include <memory>
#include <set>

#include "base/stopwatch.h"
#include "engine/archive/errands.h"
#include "engine/archive/transfer.h"
#include "lockstep/options.h"

namespace lockstep {

// Raises for a setting that cannot be used. It touches no store.
void validate_stores(const EngineOptions& options);

class Archive {
 public:
  Archive(const EngineOptions& options, TransferSetting setting);
  // Abandons fetches, and finishes writing. The engine's thread must still be running.
  ~Archive();

  // For the engine's thread; none of them waits.

  // `is_wanted` and `on_end` run on another thread.
  void fetch(RequestId id, CacheKey key, Position cached, Position limit,
             std::function<bool()> is_wanted, std::function<void()> on_end);
  void keep(RequestId id, CacheKey key);
  void time_prompt(size_t tokens, double seconds);

  // For any other.

  void flush() { writing_.wait(); }
  // What has gone wrong since the last call. Each trouble is told once.
  std::vector<std::string> take_notices();

 private:
  // One thread's way to one store.
  struct Link {
    std::unique_ptr<Store> store;
    std::optional<Stopwatch> since_failure;
    double seconds_a_byte = 0;  // 0 until a read has been large or slow enough to tell
    double query_seconds = 0;   // the least in the last look-up
    Stopwatch since_timed;
  };

  Position fetch_from(Link& link, CacheKey key, Position cached, Position limit,
                      const std::function<bool()>& is_wanted);
  void attempt(Link& link, std::string_view action, FunctionRef<void()> work);
  bool beats_computing(const Link& link, size_t bytes, size_t tokens);
  void tell(std::string trouble, std::string text);

  TransferSetting setting_;
  std::vector<Link> readers_;
  std::vector<Link> writers_;
  std::atomic<double> seconds_a_token_ = 0;  // 0 until a prompt has been timed
  Stopwatch age_;
  std::atomic<double> closed_at_ = 0;  // by age_; 0 while it is open
  std::mutex mutex_;
  std::set<std::string> told_;
  std::vector<std::string> notices_;
  Errands reading_;
  Errands writing_;
};

}  // namespace lockstep
