#include "engine/requests/channel.h"

#include <utility>

#include "base/error.h"
#include "engine/receipts/verdicts.h"

namespace lockstep {

void Channel::send(Update update, std::optional<float> logprob) {
  const std::lock_guard lock(mutex_);
  if (is_cancelled_) return;
  const size_t tokens = result_.tokens.size();
  const size_t logprobs = result_.logprobs.size();
  try {
    result_.tokens.insert(result_.tokens.end(), update.tokens.begin(), update.tokens.end());
    for (Logprobs& each : update.logprobs) result_.logprobs.push_back(std::move(each));
    if (logprob) receipt_logprobs_.push_back(*logprob);
    result_.text += update.text;
  } catch (...) {
    // The owner must never see a token without its logprobs or its text.
    result_.tokens.resize(tokens);
    result_.logprobs.resize(logprobs);
    if (logprob) receipt_logprobs_.resize(tokens);
    throw;
  }
  if (!update.scores.empty()) result_.scores = std::move(update.scores);
  result_.has_end_token = update.has_end_token;
  prompt_tokens_done_ = std::max(prompt_tokens_done_, update.prompt_tokens_done);
  has_news_ = true;
  changed_.notify_all();
}

void Channel::call_back(FunctionRef<void()> callback) {
  const std::lock_guard lock(callback_mutex_);
  if (!is_cancelled()) callback();
}

void Channel::close(Result summary, std::exception_ptr failure) {
  const std::lock_guard lock(mutex_);
  summary.tokens = std::move(result_.tokens);
  summary.text = std::move(result_.text);
  summary.logprobs = std::move(result_.logprobs);
  summary.scores = std::move(result_.scores);
  summary.has_end_token = result_.has_end_token;
  if (is_cancelled_) summary.finish_reason = FinishReason::kCancelled;
  result_ = std::move(summary);
  failure_ = std::move(failure);
  is_closed_ = true;
  changed_.notify_all();
}

bool Channel::is_cancelled() const {
  const std::lock_guard lock(mutex_);
  return is_cancelled_;
}

std::optional<Update> Channel::next(std::optional<std::chrono::milliseconds> patience) {
  std::unique_lock lock(mutex_);
  const auto is_ready = [&] { return has_news_ || is_closed_; };
  if (patience) {
    changed_.wait_for(lock, *patience, is_ready);
  } else {
    changed_.wait(lock, is_ready);
  }
  if (!std::exchange(has_news_, false) && is_closed_) {
    if (failure_) std::rethrow_exception(failure_);
    return std::nullopt;
  }
  const size_t first = std::exchange(tokens_read_, result_.tokens.size());
  const std::vector<Logprobs>& logprobs = result_.logprobs;
  const size_t first_score = std::exchange(scores_read_, result_.scores.size());
  return Update{{result_.tokens.begin() + first, result_.tokens.end()},
                result_.text.substr(std::exchange(bytes_read_, result_.text.size())),
                prompt_tokens_done_,
                {logprobs.begin() + std::min(first, logprobs.size()), logprobs.end()},
                result_.has_end_token && first < tokens_read_,
                {result_.scores.begin() + first_score, result_.scores.end()}};
}

Result Channel::wait() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return is_closed_; });
  if (failure_) std::rethrow_exception(failure_);
  return result_;
}

Receipt Channel::receipt() {
  if (!receipt_) fail(ErrorKind::kInvalidArgument, "the request did not ask for a receipt");
  Result result = wait();
  Receipt receipt = *receipt_;
  receipt.tokens = std::move(result.tokens);
  receipt.text = std::move(result.text);
  receipt.finish_reason = result.finish_reason;
  receipt.logprobs_hash = hash_of_logprobs(receipt_logprobs_);
  return receipt;
}

void Channel::cancel() {
  {
    const std::lock_guard lock(mutex_);
    is_cancelled_ = true;
  }
  const std::lock_guard until_callback_returns(callback_mutex_);
}

void Channel::abandon() {
  cancel();
  const std::lock_guard lock(mutex_);
  failure_ = nullptr;
}

Generation& Generation::operator=(Generation&& other) noexcept {
  if (this == &other) return *this;
  if (channel_) channel_->abandon();
  channel_ = std::move(other.channel_);
  return *this;
}

Generation::~Generation() {
  if (channel_) channel_->abandon();
}

std::optional<Update> Generation::next(std::optional<std::chrono::milliseconds> patience) {
  return channel_->next(patience);
}

Result Generation::wait() { return channel_->wait(); }

Receipt Generation::receipt() { return channel_->receipt(); }

void Generation::cancel() { channel_->cancel(); }

}  // namespace lockstep
