#include "server/answer_source.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/json_value.h"
#include "base/random.h"

namespace lockstep::server {
namespace {

// Logprobs count with their alternatives. A turn ends once it has reached either of its limits.
constexpr size_t kSliceLogprobs = 8192;
constexpr size_t kTurnLogprobs = 4096;
constexpr size_t kTurnBytes = 256 << 10;

// The start of `rows` that fits in one delta. Adds its logprobs to `count`.
template <class Row>
std::span<const Row> first_slice(std::span<const Row> rows, size_t& count) {
  if (rows.empty()) return rows;
  const size_t each = rows[0].top.size() + 1;
  rows = rows.first(std::min(rows.size(), kSliceLogprobs / each));
  count += rows.size() * each;
  return rows;
}

}  // namespace

bool AnswerSource::pull(http::Response& response) {
  try {
    take_turn();
    if (ended_ == choices_.size()) finish(response);
  } catch (...) {
    const ApiError error = ApiError::current();
    ended_ = choices_.size();
    if (response.is_stream) {
      writer_->fail(error);
      response.log_fields = error.log_fields();
      response.log_fields.emplace_back("stream_status", static_cast<uint64_t>(error.status));
    } else {
      error.write_to(response, writer_->dialect());
    }
  }
  response.body += writer_->take_events();
  return ended_ == choices_.size();
}

void AnswerSource::keep_alive(http::Response& response) {
  writer_->keep_alive();
  response.body += writer_->take_events();
}

void AnswerSource::take_turn() {
  turn_logprobs_ = 0;
  for (size_t visited = 0; visited < choices_.size(); ++visited) {
    if (advance(std::exchange(next_choice_, (next_choice_ + 1) % choices_.size()))) continue;
    if (wake_) wake_();
    return;
  }
}

// Returns false if the turn ended first. Polls twice, since the end may have arrived with the
// update. Later news wakes the connection.
bool AnswerSource::advance(size_t index) {
  Choice& choice = choices_[index];
  for (int polls = 0; !choice.has_ended && (choice.update || polls < 2);) {
    if (turn_logprobs_ >= kTurnLogprobs || writer_->event_bytes() >= kTurnBytes) return false;
    if (!choice.update) {
      ++polls;
      choice.update = choice.generation.next(std::chrono::milliseconds(0));
      choice.written_scores = choice.written_tokens = 0;
      if (index == 0 && choice.update && choice.update->tokens.empty())
        writer_->report_progress(choice.update->prompt_tokens_done);
    }
    choice.update ? write_slice(index) : end(index);
  }
  return true;
}

// An update's scores go first, then its logprobs, and its text with the last of them.
void AnswerSource::write_slice(size_t index) {
  Choice& choice = choices_[index];
  const Update& update = *choice.update;
  Delta delta = {.scores = first_slice(std::span(update.scores).subspan(choice.written_scores),
                                       turn_logprobs_)};
  choice.written_scores += delta.scores.size();
  if (choice.written_scores < update.scores.size()) return write_delta(index, {}, delta);

  const size_t count = update.logprobs.empty() ? 0 : update.tokens.size() - update.has_end_token;
  const size_t first = choice.written_tokens;
  delta.logprobs =
      first_slice(std::span(update.logprobs).subspan(first, count - first), turn_logprobs_);
  delta.tokens = std::span(update.tokens).subspan(first, delta.logprobs.size());
  choice.written_tokens += delta.tokens.size();
  if (choice.written_tokens < count) return write_delta(index, {}, delta);

  write_delta(index, choice.reader.push(update.text), delta);
  choice.update.reset();
}

void AnswerSource::write_delta(size_t index, std::vector<ReplyPart> parts, Delta delta) {
  Choice& choice = choices_[index];
  for (ReplyPart& part : parts) {
    writer_->budget().spend(part.text.size());
    std::string id;
    if (part.kind == ReplyPart::Kind::kCall)
      id = fmt::format("{:016x}", random_bits(choice.call_key, choice.calls++));
    delta.parts.push_back({std::move(part), std::move(id)});
  }
  if (!delta.parts.empty() || !delta.logprobs.empty() || !delta.scores.empty())
    writer_->add(index, delta);
}

void AnswerSource::end(size_t index) {
  Choice& choice = choices_[index];
  const Result result = choice.generation.wait();
  write_delta(index, choice.reader.finish(result.finish_reason), {});
  if (choice.has_receipt) writer_->add_receipt(index, choice.generation.receipt());
  writer_->end_choice(index, result);
  choice.has_ended = true;
  ++ended_;
  if (choice.is_first) {
    totals_.prompt_tokens += result.prompt_tokens;
    totals_.cached_tokens += result.cached_tokens;
  }
  totals_.output_tokens += result.output_tokens;
  totals_.reasoning_tokens += result.reasoning_tokens;
  totals_.drafted_tokens += result.drafted_tokens;
  totals_.accepted_tokens += result.accepted_tokens;
  totals_.prompt_seconds = std::max(totals_.prompt_seconds, result.prompt_seconds);
  totals_.output_seconds = std::max(totals_.output_seconds, result.output_seconds);
}

void AnswerSource::finish(http::Response& response) {
  http::LogFields& fields = response.log_fields;
  fields.emplace_back("prompt_tokens", totals_.prompt_tokens);
  fields.emplace_back("cached_tokens", totals_.cached_tokens);
  fields.emplace_back("output_tokens", totals_.output_tokens);
  fields.emplace_back("prompt_ms", static_cast<uint64_t>(totals_.prompt_seconds * 1000));
  fields.emplace_back("output_ms", static_cast<uint64_t>(totals_.output_seconds * 1000));
  if (!warning_.empty()) fields.emplace_back("warning", "schema_relaxed");
  Json whole = writer_->finish(totals_);
  if (response.is_stream) return;
  if (!warning_.empty()) whole["warning"] = warning_;
  std::string body = spaced_json(whole);
  writer_->budget().require_room_for(body.size());
  response.body = std::move(body);
}

}  // namespace lockstep::server
