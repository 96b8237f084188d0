// POST /v1/chat/completions.
#include <algorithm>
#include <utility>

#include "base/json_value.h"
#include "server/routes/generation_fields.h"
#include "server/routes/openai_common.h"
#include "server/routes/response_tools.h"
#include "text/tokenizer/tokenizer.h"

namespace lockstep::server {
namespace {

void read_chat_message(const JsonField& given, Conversation& conversation) {
  Message& message = conversation.add(role_of(given.object()["role"]));
  const JsonField content = given["content"];
  if (!content && message.role != "assistant" && message.role != "tool")
    content.reject("a string or a list of parts");
  for (const std::string_view name : {"audio", "function_call"}) {
    if (given[name]) given[name].refuse("Lockstep does not support it");
  }
  conversation.parts().add_content(content.otherwise(given["refusal"]), message);
  message.name = given["name"].text_or("");
  message.call_id = given["tool_call_id"].text_or("");
  message.reasoning = given["reasoning_content"].otherwise(given["reasoning"]).text_or("");
  for (const JsonField& call : given["tool_calls"].items()) {
    if (const JsonField custom = call["custom"]) {
      message.calls.push_back({call["id"].text_or(""), custom["name"].text(),
                               custom_tool_arguments(custom["input"].text_or(""))});
      continue;
    }
    const JsonField function = call["function"].object();
    message.calls.push_back({call["id"].text_or(""), function["name"].text(),
                             conversation.arguments_of(function["arguments"])});
  }
}

class ChatWriter : public ChunkWriter {
 public:
  ChatWriter(const Call& call, bool has_logprobs)
      : ChunkWriter(call, {"chatcmpl", "chat.completion.chunk", "chat.completion"}),
        has_logprobs_(has_logprobs),
        sends_progress_(call.body["return_progress"].flag().value_or(false)) {}

  void report_progress(size_t tokens_done) override {
    if (!sends_progress_ || tokens_done <= std::exchange(tokens_done_, tokens_done)) return;
    send_chunk(
        {{"index", 0},
         {"delta", Json::object()},
         {"logprobs", nullptr},
         {"finish_reason", nullptr}},
        {{"prompt_progress", {{"total", info().prompt_tokens}, {"processed", tokens_done}}}});
  }

  // The logprobs go with the last part, or alone while their text is held back.
  void add(size_t index, const Delta& delta) override {
    const std::vector<Json> logprobs =
        logprob_entries(engine_, delta.tokens, delta.logprobs, budget());
    if (!info().is_stream)
      std::ranges::copy(logprobs, std::back_inserter(choices_[index].logprobs));
    if (delta.parts.empty()) send_delta(index, Json::object(), logprobs);
    for (const Part& part : delta.parts)
      send_delta(index, take(index, part),
                 &part == &delta.parts.back() ? logprobs : std::vector<Json>());
  }

  void end_choice(size_t index, const Result& result) override {
    Choice& choice = choices_[index];
    choice.reason = is_cut_short(result) ? "length" : choice.calls.empty() ? "stop" : "tool_calls";
    Json delta = Json::object();  // content may stay null only if there are tool calls
    if (choice.content.empty() && choice.calls.empty()) delta["content"] = "";
    send_delta(index, delta, {}, choice.reason);
  }

 private:
  struct Choice {
    std::string content;
    std::string reasoning;
    std::vector<Json> calls;
    std::vector<Json> logprobs;
    std::string_view reason;
  };

  void begin(size_t choices) override {
    choices_.resize(choices);
    for (size_t index = 0; index < choices; ++index) send_delta(index, {{"role", "assistant"}}, {});
  }

  // Adds the part to the whole message, and returns its delta.
  Json take(size_t index, const Part& part) {
    Choice& choice = choices_[index];
    if (part.kind != Part::Kind::kCall) {
      const bool is_text = part.kind == Part::Kind::kText;
      (is_text ? choice.content : choice.reasoning) += part.text;
      return {{is_text ? "content" : "reasoning_content", part.text}};
    }
    Json call = {{"id", "call_" + part.call_id},
                 {"type", "function"},
                 {"function", {{"name", part.tool}, {"arguments", part.text}}}};
    choice.calls.push_back(call);
    call["index"] = choice.calls.size() - 1;
    return {{"tool_calls", Json::array({call})}};
  }

  static Json logprobs_json(const std::vector<Json>& entries, bool is_present) {
    return is_present ? Json{{"content", entries}, {"refusal", nullptr}} : Json();
  }

  void send_delta(size_t index, const Json& delta, const std::vector<Json>& logprobs,
                  const Json& reason = nullptr) {
    send_chunk({{"index", index},
                {"delta", delta},
                {"logprobs", logprobs_json(logprobs, !logprobs.empty())},
                {"finish_reason", reason}});
  }

  [[nodiscard]] Json whole_choices() const override {
    Json list = Json::array();
    for (const Choice& choice : choices_) {
      Json message = {{"role", "assistant"}, {"content", choice.content}};
      if (choice.content.empty() && !choice.calls.empty()) message["content"] = nullptr;
      if (!choice.reasoning.empty()) message["reasoning_content"] = choice.reasoning;
      if (!choice.calls.empty()) message["tool_calls"] = choice.calls;
      message["refusal"] = nullptr;
      list.push_back({{"index", list.size()},
                      {"message", std::move(message)},
                      {"logprobs", logprobs_json(choice.logprobs, has_logprobs_)},
                      {"finish_reason", choice.reason}});
    }
    return list;
  }

  bool has_logprobs_;
  bool sends_progress_;
  size_t tokens_done_ = 0;
  std::vector<Choice> choices_;
};

// A prediction changes only the speed, so one that cannot be used is passed over and not refused.
std::vector<TokenId> read_prediction(const JsonField& prediction, Dispatcher& dispatcher) {
  if (!prediction) return {};
  const Engine& engine = dispatcher.engine();
  try {
    const JsonField content = prediction["content"];
    std::string text = content.is_text() ? content.text() : "";
    for (const JsonField& part : content.is_text() ? std::vector<JsonField>() : content.items())
      text += part["text"].text();
    std::vector<TokenId> tokens = engine.tokenizer().encode(text, {engine.limits().context_tokens});
    std::erase_if(tokens,
                  [&](TokenId token) { return index_of(token) >= engine.limits().vocabulary; });
    return tokens;
  } catch (const TooManyTokens&) {
    dispatcher.advise(Advice::kPrediction,
                      "a prediction is longer than the context, and is not used");
  } catch (const std::runtime_error& error) {
    dispatcher.advise(Advice::kPrediction,
                      fmt::format("a prediction is not used: {}", error.what()));
  }
  return {};
}

}  // namespace

Conversation read_chat(const Call& call) {
  const JsonField& body = call.body;
  Conversation conversation(call);
  if (body["echo"].flag() == true) body["echo"].refuse("only /v1/completions has it");
  const std::vector<JsonField> messages = body["messages"].items();
  if (messages.empty()) body["messages"].reject("a list of at least one message");
  for (const JsonField& message : messages) {
    read_chat_message(message, conversation);
    // This is Ollama's form. Ignoring it would answer a question about a picture without it.
    const JsonField images = message["images"];
    if (call.dispatcher.engine().reads_images() && images && !images.is_among("[[]]"))
      images.refuse("send each picture in the content, as a part of the type image_url");
  }
  if (const JsonField continues = body["continue_final_message"];
      continues.flag() == true && !conversation.continue_last_message()) {
    continues.refuse(
        "it needs a last message of the assistant's, with no calls or images, after another");
  }
  for (const JsonField& tool : body["tools"].items()) {
    if (tool["type"].text_or("function") != "function")
      tool["type"].refuse("Lockstep supports only tools of the type function");
    conversation.add_tool(tool["function"].object(), tool["function"]["parameters"]);
  }
  if (!conversation.has_tools())
    require_readable_question(messages.back(), call.dispatcher.engine());
  conversation.choose_tools(body["tool_choice"], body["parallel_tool_calls"]);
  read_format(body["response_format"], conversation.reply);
  return conversation;
}

http::Response chat_completions(const Call& call) {
  const JsonField& body = call.body;
  Request request = read_chat(call).take_request();
  request.prediction = read_prediction(body["prediction"], call.dispatcher);
  const std::optional<size_t> top = body["top_logprobs"].whole(0, kMaxTopLogprobs);
  const bool has_logprobs = body["logprobs"].flag().value_or(top > 0);
  if (has_logprobs) request.top_logprobs = top.value_or(0);
  return call.dispatcher.start(
      make_submission(call, {std::move(request)}, body["max_completion_tokens"]),
      std::make_unique<ChatWriter>(call, has_logprobs), call.request);
}

}  // namespace lockstep::server
