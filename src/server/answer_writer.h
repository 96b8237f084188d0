// Formats an answer for one API. A writer sees the same calls whether or not the client streams,
// and builds both the events and the whole reply from them, so that the two cannot disagree.
#pragma once

#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "lockstep/engine.h"
#include "server/api_error.h"
#include "server/reply_budget.h"

namespace lockstep::server {

// The fields of a reply that are known before its first token.
struct ReplyInfo {
  std::string id;  // random; each API puts its own prefix before it
  uint64_t created = 0;
  std::string model;
  std::string fingerprint;
  std::string seed;  // in decimal, as the request gave it
  size_t prompt_tokens = 0;
  bool is_stream = false;
  size_t max_bytes = 0;

  // Adds `model`, `system_fingerprint` and `seed`.
  void add_to(Json& object) const;
};

struct Part : ReplyPart {
  std::string call_id;  // equal for equal requests, and different in the next turn
};

// What one choice has produced since its last delta.
struct Delta {
  std::vector<Part> parts;
  std::span<const TokenId> tokens;     // if logprobs were asked for; without an end token
  std::span<const Logprobs> logprobs;  // of those
  std::span<const TokenScore> scores;  // of some of the prompt's labels, before any token
};

// Usage, summed over all choices. A prompt counts once, however many choices it has.
struct Totals {
  size_t prompt_tokens = 0;
  size_t cached_tokens = 0;
  size_t output_tokens = 0;
  size_t reasoning_tokens = 0;
  size_t drafted_tokens = 0;
  size_t accepted_tokens = 0;
  double prompt_seconds = 0;  // both times are those of the slowest choice
  double output_seconds = 0;

  [[nodiscard]] Json timings() const;
};

class AnswerWriter {
 public:
  virtual ~AnswerWriter() = default;

  // Raises 400 if the reply is already known to be too large.
  void start(ReplyInfo info, size_t choices) {
    budget_ = ReplyBudget(info.max_bytes);
    info_ = std::move(info);
    begin(choices);
  }
  // Says how many tokens of the first prompt are done, before its answer begins.
  virtual void report_progress(size_t /*tokens_done*/) {}
  virtual void add(size_t choice, const Delta& delta) = 0;
  // Comes before the end of its choice, if the client asked for it.
  void add_receipt(size_t choice, const Receipt& receipt);
  virtual void end_choice(size_t choice, const Result& result) = 0;
  // Returns the whole reply.
  virtual Json finish(const Totals& totals) = 0;
  // Ends a stream that has begun.
  virtual void fail(const ApiError& error) = 0;
  virtual void keep_alive() { events_ += ": keep-alive\n\n"; }

  [[nodiscard]] virtual Dialect dialect() const { return Dialect::kOpenAi; }
  // Whether a stream reports a prompt that is too long as its last event, instead of with 400.
  [[nodiscard]] virtual bool streams_overflow() const { return false; }

  // It counts the reply's text and logprobs, and not what each event of a stream repeats.
  ReplyBudget& budget() { return budget_; }
  [[nodiscard]] size_t event_bytes() const { return events_.size(); }
  std::string take_events() { return std::exchange(events_, {}); }

 protected:
  virtual void begin(size_t choices) = 0;

  [[nodiscard]] const ReplyInfo& info() const { return info_; }
  // Returns `object` with the choice's "receipt", if it has one yet.
  [[nodiscard]] Json with_receipt(Json object, size_t choice = 0) const;
  // These do nothing unless the client streams.
  void send(std::string_view data);
  void send(std::string_view event, const Json& data);
  void send_line(const Json& data);  // with none of the framing of server-sent events

 private:
  ReplyInfo info_;
  ReplyBudget budget_;
  std::string events_;
  std::map<size_t, std::string> receipts_;
};

http::Response stream_head(Dialect dialect);

inline bool is_cut_short(const Result& result) {
  return result.finish_reason == FinishReason::kMaxTokens ||
         result.finish_reason == FinishReason::kContextFull;
}

}  // namespace lockstep::server
