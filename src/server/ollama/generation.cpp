// POST /api/chat and /api/generate.
#include "base/json_value.h"
#include "engine/requests/chat_planner.h"
#include "server/ollama/fields.h"
#include "server/ollama/line_writer.h"
#include "server/ollama/routes.h"
#include "server/routes/conversation.h"
#include "server/routes/generation_fields.h"
#include "server/routes/infill.h"
#include "text/tokenizer/tokenizer.h"

namespace lockstep::server::ollama {
namespace {

bool asks_nothing(Shape shape, const JsonField& body) {
  if (shape == Shape::kChat) return body["messages"].items().empty();
  return body["prompt"].text_or("").empty() && body["suffix"].text_or("").empty() &&
         body["images"].items().empty();
}

Call settings_call(const Call& call) {
  SamplingOptions defaults = call.dispatcher.options().sampling;
  const SamplingOptions own = call.dispatcher.engine().default_sampling();
  if (!defaults.repetition_penalty) defaults.repetition_penalty = own.repetition_penalty;
  return {call.dispatcher, call.request, settings_of(call.body, defaults), call.limits};
}

void read_format_field(const JsonField& format, ReplyOptions& reply) {
  if (!format || format.is_among(R"([""])")) return;
  if (!format.is_among(R"(["json"])") && !format.value().is_object())
    format.reject(R"("json" or a JSON Schema)");
  reply.schema_json = format.is_text() ? R"({"type": "object"})" : format.json();
  reply.relaxes_schema = true;
}

// Pictures come before their message's text. As on the other routes, one that the model cannot read
// is refused in the question, and becomes a note in the history.
void add_images(const Call& call, const JsonField& images, bool is_question,
                const Conversation& conversation, Message& message) {
  const Engine& engine = call.dispatcher.engine();
  for (const JsonField& image : images.items()) {
    if (!engine.reads_images()) {
      if (is_question) image.refuse("this model reads only text: " + why_no_images(engine));
      conversation.parts().add_part(JsonField(Json{{"type", "image"}}), message);
      continue;
    }
    const std::string& data = image.text();
    std::vector<MessageImage> one;
    one.push_back({.url = data.starts_with("data:") ? data : "data:;base64," + data,
                   .subject = image.path()});
    append_content(message, "", "", std::move(one));
  }
}

void read_message(const Call& call, const JsonField& given, bool is_last,
                  Conversation& conversation) {
  Message& message = conversation.add(role_of(given.object()["role"]));
  add_images(call, given["images"], is_last && message.role == "user", conversation, message);
  conversation.parts().add_content(given["content"], message);
  message.reasoning = given["thinking"].text_or("");
  message.name = given["tool_name"].otherwise(given["name"]).text_or("");
  message.call_id = given["tool_call_id"].text_or("");
  for (const JsonField& each : given["tool_calls"].items()) {
    const JsonField function = each["function"].object();
    message.calls.push_back({each["id"].text_or(""), function["name"].text(),
                             conversation.arguments_of(function["arguments"])});
  }
}

http::Response start(const Call& call, const Call& settings, Shape shape, Request request,
                     bool returns_context) {
  const std::optional<size_t> top = call.body["top_logprobs"].whole(0, kMaxTopLogprobs);
  if (call.body["logprobs"].flag() == true) request.top_logprobs = top.value_or(0);
  auto writer = std::make_unique<LineWriter>(
      call, shape, returns_context ? std::optional(request.prompt) : std::nullopt);
  Submission submission =
      make_single_submission(settings, std::move(request), settings.body["max_tokens"]);
  submission.prompts[0].wants_receipt |= call.body["receipt"].flag().value_or(false);
  return call.dispatcher.start(std::move(submission), std::move(writer), call.request);
}

Request raw_request(const Call& call) {
  const JsonField& body = call.body;
  if (!body["images"].items().empty())
    body["images"].refuse("pictures need the chat template, so neither raw nor suffix can be set");
  const std::string prompt = body["prompt"].text_or("");
  Request request = body["suffix"].text_or("").empty()
                        ? Request{.prompt = call.dispatcher.engine().tokenizer().encode_prompt(
                                      prompt, call.limits.text),
                                  .continues_prompt = true}
                        : fill_request(call, prompt, body["suffix"]);
  ReplyOptions reply;
  read_format_field(body["format"], reply);
  if (!reply.schema_json.empty()) request.format = make_format({}, reply);
  return request;
}

// `context` holds the tokens of the earlier turns, so the new turn follows without a start token.
Request templated_request(const Call& call, const Call& settings) {
  const JsonField& body = call.body;
  Conversation conversation(settings);
  if (const std::string system = body["system"].text_or(""); !system.empty())
    conversation.add("system").text = system;
  Message& question = conversation.add("user");
  add_images(call, body["images"], true, conversation, question);
  append_content(question, "\n", body["prompt"].text_or(""));
  read_format_field(body["format"], conversation.reply);
  Request request = conversation.take_request();
  if (!body["context"] || body["context"].is_among("[[]]")) return request;
  const std::vector<TokenId> earlier = body["context"].tokens();
  const std::vector<TokenId> added = call.dispatcher.engine().tokenizer().add_special_tokens({});
  if (!added.empty() && !request.prompt.empty() && request.prompt[0] == added[0])
    request.prompt.erase(request.prompt.begin());
  request.prompt.insert(request.prompt.begin(), earlier.begin(), earlier.end());
  return request;
}

http::Response loaded_reply(const Call& call, Shape shape) {
  return empty_reply(shape, call.body["model"].text_or(call.dispatcher.options().model_name),
                     "load");
}

}  // namespace

http::Response chat(const Call& call) {
  const JsonField& body = call.body;
  read_keep_alive(body["keep_alive"]);
  if (asks_nothing(Shape::kChat, body)) return loaded_reply(call, Shape::kChat);
  const Call settings = settings_call(call);
  Conversation conversation(settings);
  const std::vector<JsonField> messages = body["messages"].items();
  for (const JsonField& message : messages)
    read_message(call, message, &message == &messages.back(), conversation);
  conversation.continue_last_message();
  for (const JsonField& tool : body["tools"].items())
    conversation.add_tool(tool["function"].object(), tool["function"]["parameters"]);
  read_format_field(body["format"], conversation.reply);
  return start(call, settings, Shape::kChat, conversation.take_request(), false);
}

http::Response generate(const Call& call) {
  const JsonField& body = call.body;
  read_keep_alive(body["keep_alive"]);
  if (asks_nothing(Shape::kGenerate, body)) return loaded_reply(call, Shape::kGenerate);
  const bool is_raw = body["raw"].flag() == true ||
                      body["template"].is_among(R"(["{{ .Prompt }}", "{{.Prompt}}"])");
  if (!is_raw && !body["template"].text_or("").empty())
    body["template"].refuse("Lockstep does not run Go templates; send the whole prompt with raw");
  const Call settings = settings_call(call);
  // A model without a template continues its prompt, as it does in Ollama. An instruction model
  // whose template is in Go and not known must not be taken for one.
  const bool is_plain =
      is_raw || !body["suffix"].text_or("").empty() ||
      (!call.dispatcher.engine().has_chat_template() && !call.dispatcher.options().needs_template);
  return start(call, settings, Shape::kGenerate,
               is_plain ? raw_request(call) : templated_request(call, settings), !is_plain);
}

std::optional<http::Response> unload(Post post, const ModelsCall& call, const Offer& offer) {
  constexpr size_t kMaxBytes = 1 << 14;  // far more than a request without a prompt has
  if ((post != chat && post != generate) || call.request.body.size() > kMaxBytes)
    return std::nullopt;
  const Shape shape = post == chat ? Shape::kChat : Shape::kGenerate;
  const JsonField body = JsonField::parse_object(call.request.body, "the request's body");
  if (read_keep_alive(body["keep_alive"]) != std::chrono::milliseconds(0) ||
      !asks_nothing(shape, body))
    return std::nullopt;
  call.models.release(offer);
  return empty_reply(shape, body["model"].text_or(offer.name), "unload");
}

}  // namespace lockstep::server::ollama
