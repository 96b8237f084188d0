// POST /v1/responses, which keeps no state: each request carries its whole conversation.
#include "base/json_value.h"
#include "server/routes/generation_fields.h"
#include "server/routes/openai_common.h"
#include "server/routes/response_tools.h"
#include "server/routes/response_writer.h"

namespace lockstep::server {
namespace {

// Calls of a provider's tools that the client ran, such as `local_shell_call`, become calls of a
// function by that name. Each type has its own field for the arguments.
ToolCall read_call_item(const JsonField& item, std::string_view type, Conversation& conversation) {
  const std::string prefix = item["namespace"] ? item["namespace"].text() + "." : "";
  ToolCall call = {item["call_id"].text()};
  if (type == "custom_tool_call") {
    call.name = prefix + item["name"].text();
    call.arguments = custom_tool_arguments(item["input"].text_or(""));
    return call;
  }
  call.name = type == "function_call" ? prefix + item["name"].text()
                                      : std::string(type.substr(0, type.rfind('_')));
  const JsonField given = item["arguments"].otherwise(item["action"]).otherwise(item["operation"]);
  call.arguments = conversation.arguments_of(given);
  return call;
}

void read_output(const JsonField& output, std::string_view type, const PartReader& parts,
                 Message& result) {
  if (type == "tool_search_output") {
    result.text = "[The tools that were found are available.]";
  } else if (type == "computer_call_output") {
    parts.add_part(output, result);
  } else if (!output || output.is_text() || (output.is_list() && type != "shell_call_output")) {
    parts.add_content(output, result);
  } else {
    result.text = output.json();
  }
}

// One turn of the assistant's arrives as several items. Those that only a provider can read, such
// as its own searches and encrypted summaries, are left out.
void read_input_item(const JsonField& item, Conversation& conversation) {
  const std::string type = item.object()["type"].text_or("message");
  if (type == "message" || (item["role"] && item["content"])) {
    const std::string role = role_of(item["role"]);
    if (!item["content"]) item["content"].reject("a string or a list of parts");
    Message& message = role == "assistant" ? conversation.assistant() : conversation.add(role);
    conversation.parts().add_content(item["content"], message);
  } else if (type == "reasoning") {
    const std::string content = text_of_content(item["content"]);
    append_line(conversation.assistant().reasoning,
                content.empty() ? text_of_content(item["summary"]) : content);
  } else if (type == "function_call" || type == "custom_tool_call" ||
             (type.ends_with("_call") && item["call_id"])) {
    ToolCall call = read_call_item(item, type, conversation);
    conversation.assistant().calls.push_back(std::move(call));
  } else if (type.ends_with("_call_output") || (type == "tool_search_output" && item["call_id"])) {
    Message& result = conversation.add("tool");
    result.call_id = (item["call_id"] || !item["id"] ? item["call_id"] : item["id"]).text();
    read_output(item["output"], type, conversation.parts(), result);
  } else if (type == "item_reference") {
    item.refuse(
        "Lockstep stores nothing, so an item_reference names nothing; send the item, as "
        "clients do with `store: false`");
  } else if (type == "text" || type.starts_with("input_") || type == "output_text") {
    item.refuse("this is a part of a message; put it in a message's content");
  } else if (!adds_tools(item)) {
    conversation.leave_out_item(type);
  }
}

void refuse_stored_state(const JsonField& body) {
  for (const std::string_view name : {"previous_response_id", "conversation", "prompt"}) {
    if (body[name]) body[name].refuse("Lockstep stores nothing; send the whole conversation");
  }
  if (body["background"].flag() == true)
    body["background"].refuse("Lockstep stores nothing; wait for the response, or stream it");
}

struct ResponseRequest {
  Conversation conversation;
  OfferedTools tools;
};

ResponseRequest read_response_request(const Call& call) {
  const JsonField& body = call.body;
  refuse_stored_state(body);
  Conversation conversation(call);
  const std::string instructions = body["instructions"].text_or("");
  if (!instructions.empty()) conversation.add("system").text = instructions;
  const JsonField input = body["input"];
  const std::vector<JsonField> items = input.is_list() ? input.items() : std::vector<JsonField>();
  if (input.is_text()) {
    conversation.add("user").text = input.text();
  } else if (!input.is_list() || (items.empty() && instructions.empty())) {
    input.reject("a string or a list of items");
  }
  for (const JsonField& item : items) read_input_item(item, conversation);
  conversation.choose_tools(body["tool_choice"], body["parallel_tool_calls"]);
  read_format(body["text"]["format"], conversation.reply);
  OfferedTools tools = offer_response_tools(body, conversation);
  // The question can be judged only once it is known whether any tool is left to offer.
  if (!conversation.has_tools() && !items.empty())
    require_readable_question(items.back(), call.dispatcher.engine());
  return {std::move(conversation), std::move(tools)};
}

}  // namespace

Conversation read_response(const Call& call) { return read_response_request(call).conversation; }

http::Response responses(const Call& call) {
  const JsonField& body = call.body;
  auto [conversation, tools] = read_response_request(call);
  Request request = conversation.take_request();
  const size_t top = body["top_logprobs"].whole(0, kMaxTopLogprobs).value_or(0);
  bool has_logprobs = top > 0;
  for (const JsonField& item : body["include"].items())
    has_logprobs |= item.text() == "message.output_text.logprobs";
  if (has_logprobs) request.top_logprobs = top;
  return call.dispatcher.start(
      make_single_submission(call, std::move(request), body["max_output_tokens"]),
      make_response_writer(call, std::move(tools)), call.request);
}

http::Response fail_response(const Call& call, const ApiError& overflow) {
  Submission submission = {.prompts = std::vector<Request>(1),
                           .is_stream = call.body["stream"].flag() == true,
                           .overflow = overflow};
  return call.dispatcher.start(std::move(submission), make_response_writer(call, {}), call.request);
}

}  // namespace lockstep::server
