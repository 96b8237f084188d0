// What the engine's thread and a request's owner share.
#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>

#include "base/function_ref.h"
#include "lockstep/engine.h"

namespace lockstep {

class Channel {
 public:
  // For the engine.

  // Before the request is queued. `blank` has everything but the answer.
  void expect_receipt(Receipt blank) { receipt_ = std::move(blank); }
  // Adds to the output, unless the request has been cancelled. `logprob` is its token's, for a
  // receipt.
  void send(Update update, std::optional<float> logprob = {});
  // Runs the owner's callback, unless the request has been cancelled. cancel() waits for it.
  void call_back(FunctionRef<void()> callback);
  // `summary` has everything but the output.
  void close(Result summary, std::exception_ptr failure);
  [[nodiscard]] bool is_cancelled() const;

  // For the owner; see Generation.

  std::optional<Update> next(std::optional<std::chrono::milliseconds> patience);
  Result wait();
  Receipt receipt();
  void cancel();
  // Cancels, and lets go of the failure on the thread that may have caught it.
  void abandon();

 private:
  std::recursive_mutex callback_mutex_;  // a callback may cancel its own request
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Result result_;
  std::optional<Receipt> receipt_;
  std::vector<float> receipt_logprobs_;
  size_t prompt_tokens_done_ = 0;
  size_t tokens_read_ = 0;
  size_t bytes_read_ = 0;
  size_t scores_read_ = 0;
  bool has_news_ = false;
  bool is_cancelled_ = false;
  bool is_closed_ = false;
  std::exception_ptr failure_;
};

}  // namespace lockstep
