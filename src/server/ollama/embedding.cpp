// POST /api/embed and /api/embeddings.
#include "base/json_value.h"
#include "server/ollama/fields.h"
#include "server/ollama/routes.h"

namespace lockstep::server::ollama {

// Ollama cuts a long text short unless it is told not to. Here that must be asked for, by the
// request or by --truncate, since no client of Ollama's would notice it.
http::Response embed(const EncoderCall& call) {
  const JsonField& body = call.body;
  const Encoder& encoder = call.dispatcher.encoder();
  encoder.require_task(EncoderTask::kEmbed);
  read_keep_alive(body["keep_alive"]);
  const std::string model = body["model"].text_or(call.dispatcher.options().model_name);
  if (!body["input"] || body["input"].is_among(R"(["", []])"))
    return {.body = spaced_json({{"model", model}, {"embeddings", Json::array()}})};
  EncodeOptions options = read_encode_options(call);
  const size_t width = encoder.info().width;
  if (!body["dimensions"].is_among("[0]"))
    options.dimensions = body["dimensions"].whole(1, static_cast<int64_t>(width));
  options.normalises = true;
  std::vector<EncoderInput> inputs = embedding_inputs(call, options);
  const auto item = [](const Encoded& result, size_t index) -> Json {
    return std::vector(result.row(index).begin(), result.row(index).end());
  };
  const auto others = [model, age = call.request.age,
                       waited = call.request.age.seconds()](const Encoded& result) -> Json {
    return {{"model", model},
            {"total_duration", nanoseconds(age.seconds())},
            {"load_duration", nanoseconds(waited)},
            {"prompt_eval_count", result.tokens}};
  };
  const size_t bytes = inputs.size() * options.dimensions.value_or(width) * kEncodedNumberBytes;
  EncodedReply reply = {"embeddings", inputs.size(), bytes, item, others, Dialect::kOllama};
  return call.dispatcher.start(std::move(inputs), options, std::move(reply), call.request);
}

http::Response embed_one(const EncoderCall& call) {
  const Encoder& encoder = call.dispatcher.encoder();
  encoder.require_task(EncoderTask::kEmbed);
  read_keep_alive(call.body["keep_alive"]);
  const std::string text = call.body["prompt"].text_or("");
  if (text.empty()) return {.body = spaced_json({{"embedding", Json::array()}})};
  const EncodeOptions options = {.truncates = call.dispatcher.options().truncates};
  const size_t width = encoder.info().width;
  const auto value = [](const Encoded& result, size_t index) -> Json {
    return result.values[index];
  };
  const auto no_others = [](const Encoded& /*result*/) { return Json::object(); };
  return call.dispatcher.start(
      encoder.text_inputs({&text, 1}, options, [](size_t /*index*/) { return "prompt"; }), options,
      {"embedding", width, width * kEncodedNumberBytes, value, no_others, Dialect::kOllama},
      call.request);
}

}  // namespace lockstep::server::ollama
