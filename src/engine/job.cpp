#include "engine/job.h"

namespace lockstep {

Job::Job(Request request, const JobSetting& setting)
    : setting_(setting),
      request_(std::move(request)),
      prompt_tokens_(request_.prompt.size()),
      sampler_(setting.kernels, request_.sampling, request_.prompt),
      stops_(request_.stop.strings) {
  if (setting.tokenizer != nullptr)
    decoder_.emplace(*setting.tokenizer, true, !request_.continues_prompt);
}

// Chat templates close each message with a token that also ends an answer.
Submission Job::submission() {
  Submission submission = {std::move(request_.prompt), request_.logit_rows};
  for (size_t i = 0; i < prompt_tokens_; ++i) {
    if (setting_.is_end(submission.prompt[i])) submission.boundaries.push_back(i + 1);
  }
  return submission;
}

void Job::take(const LogitsRow& row) {
  if (is_over()) return;
  try {
    const std::span<const float> logits = row.checked();
    if (request_.on_logits) channel_->call_back([&] { request_.on_logits(row.position, logits); });
    if (row.position.index + 1 >= prompt_tokens_) reason_ = generate(logits, row.position + 1);
  } catch (...) {
    failure_ = std::current_exception();
  }
}

std::optional<FinishReason> Job::generate(std::span<const float> logits, Position position) {
  if (!prompt_seconds_) prompt_seconds_ = stopwatch_.seconds();
  if (request_.stop.max_tokens == 0) return FinishReason::kMaxTokens;
  const TokenId token = sampler_.sample(logits, position);
  sampler_.accept(token);

  const bool ends = !request_.stop.ignore_end_tokens && setting_.is_end(token);
  std::optional<FinishReason> reason;
  if (position.index >= setting_.context_tokens) reason = FinishReason::kContextFull;
  if (position.index + 1 - prompt_tokens_ == request_.stop.max_tokens)
    reason = FinishReason::kMaxTokens;
  if (ends) reason = FinishReason::kEndToken;

  std::string text;
  if (decoder_ && !ends) text = stops_.push(decoder_->push(token));
  if (decoder_ && reason) {
    text += stops_.push(decoder_->finish());
    text += stops_.finish();
  }
  if (stops_.found()) reason = FinishReason::kStopString;
  channel_->send({&token, 1}, text, prompt_tokens_);
  if (!reason) next_token_ = token;
  return reason;
}

void Job::report_progress(Position end) {
  if (!prompt_seconds_) channel_->send({}, {}, end.index);
}

void Job::close(const Usage& usage) {
  request_.on_logits = nullptr;  // what it captured goes before its owner moves on
  const double seconds = stopwatch_.seconds();
  channel_->close({.finish_reason = reason_.value_or(FinishReason::kCancelled),
                   .seed = request_.sampling.seed.value_or(0),
                   .prompt_tokens = prompt_tokens_,
                   .cached_tokens = usage.cached_tokens,
                   .computed_tokens = usage.computed_tokens,
                   .preemptions = usage.preemptions,
                   .prompt_seconds = prompt_seconds_.value_or(seconds),
                   .output_seconds = seconds - prompt_seconds_.value_or(seconds)},
                  std::move(failure_));
}

}  // namespace lockstep
