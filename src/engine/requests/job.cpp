#include "engine/requests/job.h"

#include <algorithm>

#include "engine/sampling/logprobs.h"

namespace lockstep {

Job::Job(Request request, const JobSetting& setting, std::optional<GroupId> group, JobImages images)
    : setting_(setting),
      request_(std::move(request)),
      group_(group),
      images_(std::move(images)),
      prompt_tokens_(request_.prompt.size()),
      sampler_(setting.kernels, request_.sampling, request_.prompt),
      stops_(request_.stop.strings) {
  if (setting.tokenizer != nullptr)
    decoder_.emplace(*setting.tokenizer, false, !request_.continues_prompt);
  if (!request_.labels.empty()) scorer_.emplace(request_, items(), setting);
  if (request_.format) guide_.emplace(*request_.format, setting);
}

Job::Job(Request request, JobImages images, ClaimedAnswer claim)
    : Job(std::move(request), *claim.setting, {}, std::move(images)) {
  claim_ = std::move(claim);
}

// Chat templates close each message with a token that also ends an answer, so those tokens mark
// where messages end.
Submission Job::submission() const {
  Submission submission = {items(), request_.logit_rows, {}, request_.cache_salt};
  submission.group = group_;
  if (images_.placed) submission.media = {images_.placed, &images_.placed->media};
  for (size_t i = 0; i < prompt_tokens_; ++i) {
    if (setting_.is_end(submission.prompt[i])) submission.boundaries.push_back(i + 1);
  }
  if (claim_ && !claim_->tokens.empty()) {
    submission.prompt.insert(submission.prompt.end(), claim_->tokens.begin(),
                             claim_->tokens.end() - 1);
    submission.logit_rows = claim_->tokens.size();
  }
  return submission;
}

size_t Job::room_for_drafts() const {
  if (!request_.allows_drafts || is_over()) return 0;
  const size_t in_context = setting_.context_tokens + 1 - prompt_tokens_;
  return std::min(request_.stop.max_tokens.value_or(in_context), in_context) - output_tokens_ - 1;
}

std::optional<TokenId> Job::guess(std::span<const float> logits, Position position) {
  try {
    return sampler_.sample(logits, position);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void Job::review(Position position, std::vector<TokenId>& drafts) {
  const auto cut_at_unknown = [&] {
    const auto is_unknown = [&](TokenId token) { return index_of(token) >= setting_.vocabulary; };
    drafts.erase(std::find_if(drafts.begin(), drafts.end(), is_unknown), drafts.end());
  };
  cut_at_unknown();  // a drafter that copies from the prompt may run into an image
  if (!request_.on_draft) return;
  try {
    channel_->call_back([&] { request_.on_draft(position, drafts); });
  } catch (...) {
    failure_ = std::current_exception();
  }
  cut_at_unknown();
}

void Job::expect(std::span<const TokenId> drafts) {
  drafts_ = drafts;
  accepted_ = 0;
}

void Job::take(const LogitsRow& row) {
  if (is_over() || next_token_) return;
  try {
    const std::span<const float> logits = row.checked();
    if (request_.on_logits) channel_->call_back([&] { request_.on_logits(row.position, logits); });
    if (scorer_ && row.position.index < prompt_tokens_) scorer_->score(logits, row.position);
    if (scorer_ && row.position.index + 1 == prompt_tokens_)
      send({.prompt_tokens_done = prompt_tokens_, .scores = scorer_->scores()});
    if (row.position.index + 1 >= prompt_tokens_) reason_ = generate(logits, row.position + 1);
  } catch (...) {
    failure_ = std::current_exception();
  }
}

std::optional<FinishReason> Job::generate(std::span<const float> logits, Position position) {
  if (!prompt_seconds_) prompt_seconds_ = stopwatch_.seconds();
  if (request_.stop.max_tokens == 0) return FinishReason::kMaxTokens;
  const TokenId token =
      guide_ ? guide_->choose(sampler_, logits, position) : sampler_.sample(logits, position);
  sampler_.accept(token);
  ++output_tokens_;

  const bool ends = (!request_.stop.ignore_end_tokens && setting_.is_end(token)) ||
                    std::ranges::count(request_.stop.tokens, token) > 0;
  std::optional<FinishReason> reason;
  if (position.index >= setting_.context_tokens) reason = FinishReason::kContextFull;
  if (output_tokens_ == request_.stop.max_tokens) reason = FinishReason::kMaxTokens;
  if (ends || (guide_ && guide_->is_finished())) reason = FinishReason::kEndToken;

  Update update = {.tokens = {token}, .prompt_tokens_done = prompt_tokens_, .has_end_token = ends};
  if (decoder_ && !ends) update.text = text_of(token);
  if (decoder_ && reason) {
    update.text += text_of(decoder_->finish());
    update.text += stops_.finish();
  }
  if (stops_.found()) reason = FinishReason::kStopString;
  std::optional<float> logprob;
  if (request_.top_logprobs || request_.wants_receipt) {
    Logprobs logprobs =
        logprobs_of(setting_.kernels, logits, token, request_.top_logprobs.value_or(0));
    if (request_.wants_receipt) logprob = logprobs.chosen;
    if (request_.top_logprobs) update.logprobs.push_back(std::move(logprobs));
  }
  send(std::move(update), logprob);
  if (reason) return reason;
  if (claim_) {
    const std::vector<TokenId>& claimed = claim_->tokens;
    const bool goes_on = output_tokens_ < claimed.size() && claimed[output_tokens_ - 1] == token;
    return goes_on ? std::nullopt : std::optional(FinishReason::kCancelled);
  }
  if (accepted_ < drafts_.size() && drafts_[accepted_] == token) {
    ++accepted_;
  } else {
    next_token_ = token;
  }
  return std::nullopt;
}

// A special token adds no text, but a stop string may spell it.
std::string Job::text_of(TokenId token) {
  if (setting_.is_shown(token, guide_.has_value())) return text_of(decoder_->push(token));
  if (guide_ && guide_->is_reasoning()) return {};
  return stops_.push_hidden(setting_.tokenizer->spelling(token));
}

// Stop strings apply only to the answer, so skip them during reasoning.
std::string Job::text_of(std::string_view decoded) {
  const size_t answer = guide_ ? guide_->read(decoded) : 0;
  return std::string(decoded.substr(0, answer)) + stops_.push(decoded.substr(answer));
}

void Job::send(Update update, std::optional<float> logprob) {
  channel_->send(std::move(update), logprob);
  if (request_.on_update) ++untold_updates_;
}

void Job::report_progress(Position end) {
  if (!prompt_seconds_) send({.prompt_tokens_done = end.index});
  for (; untold_updates_ > 0; --untold_updates_) request_.on_update();
}

// A job that has failed closes without allocating, since memory may have run out.
void Job::close(const Usage& usage) {
  // What the callbacks captured must be released before the owner hears of the end.
  request_.on_logits = nullptr;
  request_.on_draft = nullptr;
  const double seconds = stopwatch_.seconds();
  Result summary = {.finish_reason = reason_.value_or(FinishReason::kCancelled),
                    .seed = request_.sampling.seed.value_or(0),
                    .prompt_tokens = prompt_tokens_,
                    .cached_tokens = usage.cached_tokens,
                    .computed_tokens = usage.computed_tokens,
                    .preemptions = usage.preemptions,
                    .prompt_seconds = prompt_seconds_.value_or(seconds),
                    .output_seconds = seconds - prompt_seconds_.value_or(seconds),
                    .output_tokens = output_tokens_,
                    .reasoning_tokens = guide_ ? guide_->reasoning_tokens() : 0,
                    .stop_string = failure_ ? std::string() : stops_.match(),
                    .drafted_tokens = usage.drafted_tokens,
                    .accepted_tokens = usage.accepted_tokens,
                    .tower_passes = tower_passes_};
  if (request_.on_end) std::exchange(request_.on_end, nullptr)(summary);
  channel_->close(std::move(summary), std::move(failure_));
  if (request_.on_update) request_.on_update();
}

}  // namespace lockstep
