#include "server/answer_writer.h"

#include "base/json_value.h"

namespace lockstep::server {

void ReplyInfo::add_to(Json& object) const {
  object["model"] = model;
  object["system_fingerprint"] = fingerprint;
  object["seed"] = verbatim_json(seed);
}

Json Totals::timings() const {
  return {{"prompt_seconds", rounded_json(prompt_seconds)},
          {"completion_seconds", rounded_json(output_seconds)},
          {"drafted_tokens", drafted_tokens},
          {"accepted_tokens", accepted_tokens}};
}

void AnswerWriter::add_receipt(size_t choice, const Receipt& receipt) {
  std::string json = receipt_to_json(receipt);
  budget_.spend(json.size());
  receipts_[choice] = std::move(json);
}

Json AnswerWriter::with_receipt(Json object, size_t choice) const {
  if (const auto found = receipts_.find(choice); found != receipts_.end())
    object["receipt"] = verbatim_json(found->second);
  return object;
}

// Each event is added in one step, so that a failure cannot leave half of it.
void AnswerWriter::send(std::string_view data) {
  if (info_.is_stream) events_ += fmt::format("data: {}\n\n", data);
}

void AnswerWriter::send(std::string_view event, const Json& data) {
  if (info_.is_stream) events_ += fmt::format("event: {}\ndata: {}\n\n", event, spaced_json(data));
}

void AnswerWriter::send_line(const Json& data) {
  if (info_.is_stream) events_ += spaced_json(data) + '\n';
}

http::Response stream_head(Dialect dialect) {
  return {
      .content_type = dialect == Dialect::kOllama ? "application/x-ndjson" : "text/event-stream",
      .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}},
      .is_stream = true};
}

}  // namespace lockstep::server
