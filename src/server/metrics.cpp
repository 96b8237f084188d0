#include "server/metrics.h"

#include <fmt/core.h>

namespace lockstep::server {

void add_counters(EngineStats& total, const EngineStats& more) {
  for (const auto count :
       {&EngineStats::steps, &EngineStats::computed_tokens, &EngineStats::tower_passes,
        &EngineStats::restored_tokens, &EngineStats::store_read_bytes,
        &EngineStats::store_written_bytes, &EngineStats::bad_entries, &EngineStats::store_failures,
        &EngineStats::declined_fetches})
    total.*count += more.*count;
}

void add_stats(EngineStats& total, const EngineStats& more) {
  add_counters(total, more);
  for (const auto gauge :
       {&EngineStats::running, &EngineStats::waiting, &EngineStats::pages, &EngineStats::page_bytes,
        &EngineStats::snapshots, &EngineStats::snapshot_bytes, &EngineStats::leaked_pages})
    total.*gauge += more.*gauge;
}

void Metrics::count_request(std::string_view route, int status) {
  const std::lock_guard lock(mutex_);
  ++requests_[{std::string(route), status}];
}

void Metrics::count_sequence(const Result& result) {
  const std::lock_guard lock(mutex_);
  prompt_tokens_ += result.prompt_tokens;
  cached_tokens_ += result.cached_tokens;
  output_tokens_ += result.output_tokens;
  drafted_tokens_ += result.drafted_tokens;
  accepted_tokens_ += result.accepted_tokens;
  preemptions_ += result.preemptions;
  cancellations_ += result.finish_reason == FinishReason::kCancelled;
  if (result.output_tokens == 0) return;
  for (size_t i = 0; i < kBucketSeconds.size(); ++i)
    first_tokens_within_[i] += result.prompt_seconds <= kBucketSeconds[i];
  ++first_tokens_;
  first_token_seconds_ += result.prompt_seconds;
}

std::string Metrics::text(FunctionRef<EngineStats()> read_stats, const EngineLimits& limits) const {
  const std::lock_guard lock(mutex_);
  const EngineStats stats = read_stats();
  std::string text;
  const auto describe = [&](std::string_view name, std::string_view type, std::string_view help) {
    text += fmt::format("# HELP lockstep_{0} {1}\n# TYPE lockstep_{0} {2}\n", name, help, type);
  };
  const auto add = [&](std::string_view name, size_t value, std::string_view help) {
    describe(name, name.ends_with("_total") ? "counter" : "gauge", help);
    text += fmt::format("lockstep_{} {}\n", name, value);
  };
  add("sequences_running", stats.running, "Sequences that are being computed.");
  add("sequences_waiting", stats.waiting, "Sequences in the queue.");
  add("pages", stats.pages, "Pages of keys and values, cached or in use.");
  add("page_bytes", stats.page_bytes, "Memory in those pages.");
  add("cache_limit_bytes", limits.cache_bytes, "The budget for pages and running state.");
  add("leaked_pages", stats.leaked_pages, "Pages outside the cache when last idle; should be 0.");
  add("snapshots", stats.snapshots, "Snapshots of recurrent and windowed state.");
  add("snapshot_bytes", stats.snapshot_bytes, "Memory in those snapshots.");
  add("snapshot_limit_bytes", limits.snapshot_bytes, "The budget for snapshots.");
  add("steps_total", stats.steps, "Forward passes.");
  add("computed_tokens_total", stats.computed_tokens, "Prompt and output tokens that have run.");
  add("tower_passes_total", stats.tower_passes, "Tiles of images that the tower has encoded.");
  add("restored_tokens_total", stats.restored_tokens, "Tokens whose state came from a store.");
  add("store_read_bytes_total", stats.store_read_bytes, "Bytes read from stores.");
  add("store_written_bytes_total", stats.store_written_bytes, "Bytes written to stores.");
  add("bad_entries_total", stats.bad_entries, "Stored entries that were damaged, and dropped.");
  add("store_failures_total", stats.store_failures, "Reads and writes that were given up.");
  add("declined_fetches_total", stats.declined_fetches, "Fetches left, as computing was faster.");

  add("prompt_tokens_total", prompt_tokens_, "Prompt tokens of sequences that have ended.");
  add("cached_tokens_total", cached_tokens_, "Those of them that came from the cache.");
  add("output_tokens_total", output_tokens_, "Output tokens of sequences that have ended.");
  add("drafted_tokens_total", drafted_tokens_, "Drafts that were verified for those sequences.");
  add("accepted_tokens_total", accepted_tokens_, "Those of them that were accepted.");
  add("preemptions_total", preemptions_, "Times that a sequence went back to the queue.");
  add("cancellations_total", cancellations_, "Sequences that were cancelled or failed.");

  constexpr std::string_view kFirst = "time_to_first_token_seconds";
  describe(kFirst, "histogram", "From joining the queue to the first token.");
  for (size_t i = 0; i < kBucketSeconds.size(); ++i) {
    text += fmt::format("lockstep_{}_bucket{{le=\"{}\"}} {}\n", kFirst, kBucketSeconds[i],
                        first_tokens_within_[i]);
  }
  text += fmt::format(
      "lockstep_{0}_bucket{{le=\"+Inf\"}} {1}\nlockstep_{0}_count {1}\nlockstep_{0}_sum {2}\n",
      kFirst, first_tokens_, first_token_seconds_);

  describe("requests_total", "counter", "HTTP requests; status 499 means that the client left.");
  for (const auto& [key, count] : requests_) {
    text += fmt::format("lockstep_requests_total{{route=\"{}\",status=\"{}\"}} {}\n", key.first,
                        key.second, count);
  }
  return text;
}

}  // namespace lockstep::server
