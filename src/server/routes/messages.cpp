// POST /v1/messages and its count_tokens.
#include "base/json_value.h"
#include "server/routes/block_writer.h"
#include "server/routes/conversation.h"
#include "server/routes/generation_fields.h"

namespace lockstep::server {
namespace {

// Templates want each result as a message of its own, straight after the calls.
void read_user_blocks(const std::string& role, const JsonField& content,
                      Conversation& conversation) {
  const PartReader& parts = conversation.parts();
  Message rest = {role, ""};
  bool has_results = false;
  for (const JsonField& block : content.items()) {
    if (block.is_text() || block["type"].text() != "tool_result") {
      parts.add_part(block, rest);
      continue;
    }
    Message& result = conversation.add("tool");
    result.call_id = block["tool_use_id"].text();
    result.text = block["is_error"].flag() == true ? "Error: " : "";
    Message output;
    parts.add_content(block["content"], output);
    append_content(result, "", output.text, std::move(output.images));
    has_results = true;
  }
  if (!has_results || !rest.text.empty() || !rest.images.empty())
    conversation.add(role) = std::move(rest);
}

void read_assistant_blocks(const JsonField& content, Conversation& conversation) {
  Message& message = conversation.assistant();
  for (const JsonField& block : content.items()) {
    const std::string type = block.is_text() ? "text" : block["type"].text();
    if (type == "thinking") {
      append_line(message.reasoning, block["thinking"].text());
    } else if (type == "tool_use") {
      message.calls.push_back({block["id"].text(), block["name"].text(),
                               conversation.arguments_of(block["input"].object())});
    } else {
      conversation.parts().add_part(block, message);
    }
  }
}

void read_turn(const JsonField& turn, Conversation& conversation) {
  const std::string role = turn.object()["role"].text();
  if (role != "user" && role != "assistant" && role != "system")
    turn["role"].reject("user or assistant");
  const JsonField content = turn["content"];
  if (!content.is_text() && !content.is_list()) content.reject("a string or a list of blocks");
  if (content.is_text()) {
    Message& message = role == "assistant" ? conversation.assistant() : conversation.add(role);
    conversation.parts().add_part(content, message);
  } else if (role == "assistant") {
    read_assistant_blocks(content, conversation);
  } else {
    read_user_blocks(role, content, conversation);
  }
}

// Other tools are run by Anthropic, or have a schema that only its models know.
bool is_client_tool(const JsonField& tool) {
  return tool["input_schema"] || tool["type"].text_or("custom") == "custom";
}

// A `tool_addition` block may define a tool that `tools` lacks.
void read_added_tools(const JsonField& content, Conversation& conversation) {
  if (!content.is_list()) return;
  for (const JsonField& block : content.items()) {
    if (block.is_text() || block["type"].text() != "tool_addition") continue;
    const JsonField tool = block["tool"]["definition"];
    if (tool && is_client_tool(tool) && !conversation.has_tool(tool["name"].text()))
      conversation.add_tool(tool, tool["input_schema"]);
  }
}

void read_anthropic_tools(const JsonField& body, Conversation& conversation) {
  const JsonField forced = body["tool_choice"]["name"];
  for (const JsonField& tool : body["tools"].items()) {
    if (is_client_tool(tool)) {
      conversation.add_tool(tool, tool["input_schema"]);
    } else if (forced && forced.text() == tool["name"].text_or("")) {
      tool["type"].refuse("only a tool that has an input_schema can be forced");
    } else {
      conversation.leave_out_tool(tool);
    }
  }
  for (const JsonField& turn : body["messages"].items())
    read_added_tools(turn["content"], conversation);
  const JsonField choice = body["tool_choice"];
  if (!choice) return;
  ReplyOptions& reply = conversation.reply;
  const std::string type = choice["type"].text();
  reply.parallel_calls = type != "tool" && choice["disable_parallel_tool_use"].flag() != true;
  if (type == "tool") reply.allowed_tools = {choice["name"].text()};
  if (type == "tool" || type == "any") {
    reply.tool_choice = ToolChoice::kRequired;
  } else if (type == "none") {
    reply.tool_choice = ToolChoice::kNone;
  } else if (type != "auto") {
    choice["type"].reject("auto, any, tool or none");
  }
}

Request read_messages_request(const Call& call) {
  const JsonField& body = call.body;
  Conversation conversation(call, Dialect::kAnthropic);
  Message system = {"system", ""};
  conversation.parts().add_content(body["system"], system);
  if (!system.text.empty() || !system.images.empty())
    conversation.add("system") = std::move(system);
  const std::vector<JsonField> turns = body["messages"].items();
  if (turns.empty()) body["messages"].reject("a list of at least one message");
  for (const JsonField& turn : turns) read_turn(turn, conversation);
  read_anthropic_tools(body, conversation);
  if (!conversation.has_tools()) require_readable_question(turns.back(), call.dispatcher.engine());
  read_format(body["output_config"]["format"].otherwise(body["output_format"]), conversation.reply);
  conversation.continue_last_message();
  return conversation.take_request();
}

class MessageWriter : public BlockWriter {
 public:
  Json finish(const Totals& totals) override {
    send_event(with_receipt(
        {{"type", "message_delta"}, {"delta", ending()}, {"usage", usage_of(totals)}}));
    send_event({{"type", "message_stop"}});
    Json whole = with_receipt(message(totals));
    whole["timings"] = totals.timings();
    return whole;
  }

  void fail(const ApiError& error) override { send("error", error.body(dialect())); }
  [[nodiscard]] Dialect dialect() const override { return Dialect::kAnthropic; }
  void keep_alive() override { send_event({{"type", "ping"}}); }

 private:
  // The number of cached tokens is not known yet, so the last event corrects this usage.
  void begin(size_t /*choices*/) override {
    send_event(
        {{"type", "message_start"}, {"message", message({.prompt_tokens = info().prompt_tokens})}});
  }

  void open_block(const Part& empty) override {
    send_event({{"type", "content_block_start"},
                {"index", blocks_.size()},
                {"content_block", block_of(empty)}});
  }

  void extend_block(const Part& piece) override {
    if (piece.kind == Part::Kind::kReasoning) send_delta("thinking_delta", "thinking", piece.text);
    if (piece.kind == Part::Kind::kText) send_delta("text_delta", "text", piece.text);
    if (piece.kind == Part::Kind::kCall) send_delta("input_json_delta", "partial_json", piece.text);
  }

  Json close_block(const Part& whole) override {
    if (whole.kind == Part::Kind::kReasoning)
      send_delta("signature_delta", "signature", info().fingerprint);
    send_event({{"type", "content_block_stop"}, {"index", blocks_.size()}});
    return block_of(whole);
  }

  // Clients drop reasoning that has no signature. Ours proves nothing, and is never checked.
  [[nodiscard]] Json block_of(const Part& part) const {
    if (part.kind == Part::Kind::kText) return {{"type", "text"}, {"text", part.text}};
    if (part.kind == Part::Kind::kReasoning) {
      return {{"type", "thinking"},
              {"thinking", part.text},
              {"signature", part.text.empty() ? "" : info().fingerprint}};
    }
    return {{"type", "tool_use"},
            {"id", "toolu_" + part.call_id},
            {"name", part.tool},
            {"input", verbatim_json(part.text.empty() ? "{}" : part.text)}};
  }

  void send_event(const Json& event) { send(event["type"].get<std::string>(), event); }

  void send_delta(std::string_view type, std::string_view key, std::string_view text) {
    send_event({{"type", "content_block_delta"},
                {"index", blocks_.size()},
                {"delta", {{"type", type}, {key, text}}}});
  }

  [[nodiscard]] Json ending() const {
    if (!result_) return {{"stop_reason", nullptr}, {"stop_sequence", nullptr}};
    if (result_->finish_reason == FinishReason::kStopString)
      return {{"stop_reason", "stop_sequence"}, {"stop_sequence", result_->stop_string}};
    std::string_view reason = has_calls_ ? "tool_use" : "end_turn";
    if (result_->finish_reason == FinishReason::kMaxTokens) reason = "max_tokens";
    if (result_->finish_reason == FinishReason::kContextFull)
      reason = "model_context_window_exceeded";
    return {{"stop_reason", reason}, {"stop_sequence", nullptr}};
  }

  static Json usage_of(const Totals& totals) {
    return {{"input_tokens", totals.prompt_tokens - totals.cached_tokens},
            {"cache_creation_input_tokens", 0},
            {"cache_read_input_tokens", totals.cached_tokens},
            {"output_tokens", totals.output_tokens}};
  }

  [[nodiscard]] Json message(const Totals& totals) const {
    Json json = {{"id", "msg_" + info().id}, {"type", "message"}, {"role", "assistant"}};
    info().add_to(json);
    json["content"] = blocks_;
    json.update(ending());
    json["usage"] = usage_of(totals);
    return json;
  }
};

}  // namespace

http::Response messages(const Call& call) {
  const JsonField length = call.body["max_tokens"];
  if (!length) length.reject("the most tokens to generate");
  return call.dispatcher.start(make_single_submission(call, read_messages_request(call), length),
                               std::make_unique<MessageWriter>(), call.request);
}

http::Response count_message_tokens(const Call& call) {
  const size_t tokens = read_messages_request(call).prompt.size();
  return {.body = spaced_json({{"input_tokens", tokens}})};
}

}  // namespace lockstep::server
