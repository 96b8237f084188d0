// The stores that an engine was given: one thread fetches from them, and another writes behind.
// A failure in a store is counted and never fails a request, whose state is computed instead.
#pragma once

#include <memory>
#include <set>

#include "base/stopwatch.h"
#include "engine/archive/task_queue.h"
#include "engine/archive/transfer.h"
#include "lockstep/options.h"

namespace lockstep {

// Raises for a setting that cannot be used. It touches no store.
void validate_stores(const EngineOptions& options);

using TowerRows = std::shared_ptr<const std::vector<float>>;

class Archive {
 public:
  Archive(const EngineOptions& options, TransferSetting setting);
  // Abandons fetches, and finishes writing. The engine's thread must still be running.
  ~Archive();

  // These are for the engine's thread, and never block.

  // `is_wanted` and `on_end` run on another thread.
  void fetch(RequestId id, CacheKey key, Position cached, Position limit,
             std::function<bool()> is_wanted, std::function<void()> on_end);
  void keep(RequestId id, CacheKey key);
  // The same for the rows that a tower gave for a tile. `on_rows` gets null if no store has them,
  // and `on_end` follows it.
  void fetch_rows(const Digest& key, size_t floats, std::function<void(TowerRows)> on_rows,
                  std::function<void()> on_end);
  void keep_rows(const Digest& key, TowerRows rows);
  void time_prompt(size_t tokens, double seconds);

  // These are for any other thread.

  void flush() { writing_.wait(); }
  // The warnings since the last call. Each kind of problem is reported only once.
  std::vector<std::string> take_notices();

 private:
  // One thread's own connection to one store, with what it has measured of the store's speed.
  struct Connection {
    std::unique_ptr<Store> store;
    std::optional<Stopwatch> since_failure;
    double seconds_per_byte = 0;  // 0 until a read has been large or slow enough to tell
    double query_seconds = 0;     // of the quickest query in the last look-up
    Stopwatch since_timed;
  };

  Position fetch_from(Connection& connection, CacheKey key, Position cached, Position limit,
                      const std::function<bool()>& is_wanted);
  TowerRows read_rows(Store& store, const std::string& name, size_t floats);
  void write_later(uint64_t id, std::function<void(Store&)> write);
  void attempt(Connection& connection, std::string_view action, FunctionRef<void()> work);
  bool beats_computing(const Connection& connection, size_t bytes, size_t tokens);
  void warn_once(std::string problem, std::string text);

  TransferSetting setting_;
  std::vector<Connection> readers_;
  std::vector<Connection> writers_;
  std::atomic<double> seconds_per_token_ = 0;  // 0 until a prompt has been timed
  uint64_t last_rows_task_ = UINT64_MAX;       // counts down, so that it meets no request's id
  Stopwatch age_;
  std::atomic<double> closed_at_ = 0;  // by age_; 0 while it is open
  std::mutex mutex_;
  std::set<std::string> warned_;
  std::vector<std::string> notices_;
  TaskQueue reading_;
  TaskQueue writing_;
};

}  // namespace lockstep
