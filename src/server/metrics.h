// What the server has done, in Prometheus's text format.
#pragma once

#include <array>
#include <map>
#include <mutex>
#include <string>

#include "base/function_ref.h"
#include "lockstep/engine.h"

namespace lockstep::server {

// For the totals of several engines. The second adds only what never goes down.
void add_stats(EngineStats& total, const EngineStats& more);
void add_counters(EngineStats& total, const EngineStats& more);

// Any thread may call it.
class Metrics {
 public:
  // `route` is one of the server's own, never a client's text.
  void count_request(std::string_view route, int status);
  void count_sequence(const Result& result);

  // No sequence is counted while `read_stats` runs, so none shows as both ended and running.
  [[nodiscard]] std::string text(FunctionRef<EngineStats()> read_stats,
                                 const EngineLimits& limits) const;

 private:
  static constexpr std::array kBucketSeconds = {0.01, 0.03, 0.1,   0.3,   1.0,   3.0,
                                                10.0, 30.0, 100.0, 300.0, 1000.0};

  mutable std::mutex mutex_;
  std::map<std::pair<std::string, int>, size_t> requests_;
  size_t prompt_tokens_ = 0;
  size_t cached_tokens_ = 0;
  size_t output_tokens_ = 0;
  size_t drafted_tokens_ = 0;
  size_t accepted_tokens_ = 0;
  size_t preemptions_ = 0;
  size_t cancellations_ = 0;
  std::array<size_t, kBucketSeconds.size()> first_tokens_within_{};
  size_t first_tokens_ = 0;
  double first_token_seconds_ = 0;
};

}  // namespace lockstep::server
