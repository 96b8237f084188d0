#include "server/encoder_dispatcher.h"

#include "base/json_value.h"
#include "server/reply_budget.h"

namespace lockstep::server {
namespace {

// It writes a long reply a slice at a time, so that others get their turns on the worker.
class EncodedSource final : public http::Source {
 public:
  EncodedSource(Encoding encoding, EncodedReply reply, Json members, size_t max_bytes,
                std::function<void()> wake)
      : encoding_(std::move(encoding)),
        reply_(std::move(reply)),
        members_(std::move(members)),
        budget_(max_bytes),
        wake_(std::move(wake)) {}

  bool pull(http::Response& response) override {
    try {
      if (!result_ && !encoding_.wait_for(std::chrono::milliseconds(0))) return false;
      if (!result_) result_ = encoding_.take();
      return write_slice(response);
    } catch (...) {
      ApiError::current().write_to(response, reply_.dialect);
      return true;
    }
  }
  void keep_alive(http::Response& /*response*/) override {}

 private:
  bool write_slice(http::Response& response) {
    constexpr size_t kSliceBytes = 256 << 10;
    const size_t slice_end = list_.size() + kSliceBytes;
    for (; written_ < reply_.items && list_.size() < slice_end; ++written_)
      list_.append(written_ > 0 ? ", " : "").append(spaced_json(reply_.item(*result_, written_)));
    budget_.require_room_for(list_.size());
    if (written_ < reply_.items) {
      if (wake_) wake_();
      return false;
    }
    members_["usage"] = {{"prompt_tokens", result_->tokens}, {"total_tokens", result_->tokens}};
    if (reply_.others) members_ = reply_.others(*result_);
    if (!result_->truncated.empty()) members_["truncated"] = result_->truncated;
    members_[reply_.list_name] = verbatim_json(std::exchange(list_, {}) + ']');
    response.body = spaced_json(members_);
    response.log_fields.emplace_back("prompt_tokens", result_->tokens);
    return true;
  }

  Encoding encoding_;
  EncodedReply reply_;
  Json members_;
  ReplyBudget budget_;
  std::function<void()> wake_;
  std::optional<Encoded> result_;
  std::string list_ = "[";
  size_t written_ = 0;
};

}  // namespace

http::Response EncoderDispatcher::start(std::vector<EncoderInput> inputs,
                                        const EncodeOptions& options, EncodedReply reply,
                                        const http::Request& request) {
  ReplyBudget(options_.reply_bytes).require_room_for(reply.bytes);
  const size_t before = (*requests_)++;
  // The slot is released when the last copy of this pointer is destroyed.
  std::shared_ptr<void> slot(nullptr, [requests = requests_](void*) { --*requests; });
  if (before >= options_.parallel + options_.queue) {
    throw ApiError(429, fmt::format("the queue of {} is full; try again shortly", options_.queue),
                   "queue_full");
  }
  auto on_end = [slot = std::move(slot), wake = request.wake]() mutable {
    slot.reset();
    if (wake) wake();
  };
  Json members = {{"id", request.id},
                  {"object", "list"},
                  {"model", options_.model_name},
                  {"system_fingerprint", fingerprint_}};
  return {.source = std::make_unique<EncodedSource>(
              encoder_.submit(std::move(inputs), options, std::move(on_end)), std::move(reply),
              std::move(members), options_.reply_bytes, request.wake)};
}

}  // namespace lockstep::server
