#include "server/routes/conversation.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/cancellation.h"
#include "base/error.h"
#include "base/json_value.h"
#include "server/log.h"
#include "server/routes/pictures.h"

namespace lockstep::server {
namespace {

struct Effort {
  std::string_view name;
  std::optional<size_t> tokens;
};

constexpr Effort kEfforts[] = {{"none", 0},  {"minimal", 256}, {"low", 1024}, {"medium", 4096},
                               {"high", {}}, {"xhigh", {}},    {"max", {}}};

// Claude Code's first line differs in every request, and would defeat the prefix cache.
void drop_billing_line(Message& message) {
  const std::string_view text = texts_around_images(message)[0];
  if (!text.starts_with("x-anthropic-billing-header:")) return;
  const size_t bytes = std::min(text.size(), text.find_first_not_of("\r\n", text.find('\n')));
  message.text.erase(0, bytes);
  for (MessageImage& image : message.images) image.offset -= bytes;
}

}  // namespace

std::string role_of(const JsonField& role) {
  const std::string& name = role.text();
  if (name == "developer") return "system";
  if (name != "system" && name != "user" && name != "assistant" && name != "tool")
    role.reject("system, developer, user, assistant or tool");
  return name;
}

Conversation::Conversation(const Call& call, Dialect dialect)
    : call_(call), parts_(call.dispatcher.engine().reads_images()) {
  const JsonField& body = call.body;
  if (const JsonField type = body["thinking"]["type"]; body["thinking"]) {
    if (!type.is_among(R"(["enabled", "adaptive", "disabled"])"))
      type.reject("enabled, adaptive or disabled");
    reasons_ = type.text() != "disabled";
  }
  if (const JsonField on = body["enable_thinking"].otherwise(body["reasoning"]["enabled"]))
    reasons_ = on.flag();
  set_effort(body["reasoning_effort"].otherwise(body["reasoning"]["effort"]));
  if (!reasons_ && dialect == Dialect::kAnthropic) reasons_ = false;  // unless it is asked for
  set_effort(body["output_config"]["effort"]);
  const JsonField budget = body["reasoning_budget"]
                               .otherwise(body["thinking"]["budget_tokens"])
                               .otherwise(body["thinking_budget_tokens"])
                               .otherwise(body["thinking_token_budget"])
                               .otherwise(body["reasoning"]["max_tokens"]);
  if (!budget.is_among("[-1]")) reply.reasoning_tokens = budget.whole();
}

Message& Conversation::add(std::string role) {
  // One of Anthropic's turns can hold any number of results, each of which is a message.
  if (messages_.size() == call_.limits.messages)
    throw too_many_in_prompt("messages", call_.limits.messages, call_.limits.text.tokens);
  return messages_.emplace_back(Message{.role = std::move(role)});
}

Message& Conversation::assistant() {
  return !messages_.empty() && messages_.back().role == "assistant" ? messages_.back()
                                                                    : add("assistant");
}

Literal Conversation::arguments_of(const JsonField& given) {
  const std::string printed = !given || given.is_text() ? "" : given.json();
  const std::string& json = given.is_text() ? given.text() : printed;
  count_tool_values(json);
  return read_arguments(json);
}

void Conversation::count_tool_values(std::string_view json) {
  throw_if_cancelled();
  const PromptLimits& limits = call_.limits;
  tool_values_ += count_json_values(json);
  if (tool_values_ <= limits.tool_values) return;
  throw too_many_in_prompt("JSON values in tools, calls and variables", limits.tool_values,
                           limits.text.tokens);
}

// Every API's tools reach the template in one form, so that they give one prompt.
void Conversation::add_tool(const JsonField& tool, const JsonField& schema,
                            std::string_view name_prefix) {
  const std::string name = std::string(name_prefix) + tool["name"].text();
  if (tools_.size() == kMaxTools) tool.refuse(fmt::format("the limit is {} tools", kMaxTools));
  if (name.size() > kMaxToolNameBytes)
    tool["name"].refuse(fmt::format("the limit is {} bytes", kMaxToolNameBytes));
  Json function = {{"name", name}, {"description", tool["description"].text_or("")}};
  const std::string parameters =
      schema ? schema.object().json() : R"({"type": "object", "properties": {}})";
  count_tool_values(parameters);
  function["parameters"] = verbatim_json(parameters);
  if (tool["strict"].flag() == true) function["strict"] = true;
  tools_.push_back({{"type", "function"}, {"function", std::move(function)}});
  tool_names_.insert(name);
}

void Conversation::leave_out_tool(const JsonField& tool) {
  call_.dispatcher.advise(
      Advice::kProviderTool,
      fmt::format("a client offered a tool of the type {}, which is left out: only its provider "
                  "can run it, or knows its schema",
                  loggable_type(tool["type"].text())));
}

void Conversation::leave_out_item(std::string_view type) {
  call_.dispatcher.advise(
      Advice::kProviderItem,
      fmt::format("a client sent an item of the type {}; such items need their provider, and are "
                  "left out",
                  loggable_type(type)));
}

void Conversation::choose_tools(const JsonField& tool_choice, const JsonField& parallel_calls) {
  const auto set_mode = [&](const JsonField& mode) {
    const std::string name = mode.text_or("auto");
    if (name != "auto" && name != "none" && name != "required")
      mode.reject("auto, none or required");
    reply.tool_choice = name == "auto"   ? ToolChoice::kAuto
                        : name == "none" ? ToolChoice::kNone
                                         : ToolChoice::kRequired;
  };
  const auto allow = [&](const JsonField& tool) {
    const std::string type = tool["type"].text();
    if (type != "function" && type != "custom") return;
    const std::string prefix = tool["namespace"] ? tool["namespace"].text() + "." : "";
    reply.allowed_tools.push_back(prefix + tool[type].otherwise(tool)["name"].text());
  };
  reply.parallel_calls = parallel_calls.flag().value_or(true);
  if (!tool_choice || tool_choice.is_text()) return set_mode(tool_choice);
  if (tool_choice["type"].text() == "allowed_tools") {
    const JsonField choice = tool_choice["allowed_tools"].otherwise(tool_choice);
    set_mode(choice["mode"]);
    if (choice["tools"].items().empty()) choice["tools"].reject("at least one tool");
    for (const JsonField& tool : choice["tools"].items()) allow(tool);
  } else {
    allow(tool_choice);
    reply.tool_choice = ToolChoice::kRequired;
    reply.parallel_calls = false;
  }
  if (!reply.allowed_tools.empty()) return;
  if (reply.tool_choice == ToolChoice::kRequired)
    tool_choice.refuse("only a function or a custom tool can be forced; Lockstep runs no others");
  reply.tool_choice = ToolChoice::kNone;
}

void Conversation::set_effort(const JsonField& effort) {
  if (!effort) return;
  for (const auto& [name, tokens] : kEfforts) {
    if (effort.text() != name) continue;
    if (!reasons_) reasons_ = tokens != 0;
    if (tokens != 0) effort_ = name;
    if (!call_.dispatcher.engine().reads_reasoning_effort()) effort_tokens_ = tokens;
    return;
  }
  effort.reject("none, minimal, low, medium, high, xhigh or max");
}

bool Conversation::continue_last_message() {
  if (messages_.size() < 2 || messages_.back().role != "assistant" ||
      !messages_.back().calls.empty() || !messages_.back().images.empty())
    return false;
  reply.prefill = std::move(messages_.back().text);
  messages_.pop_back();
  if (!reply.prefill.empty()) reasons_ = false;
  return true;
}

// The server's variables are the defaults, and the request's own override all others.
std::string Conversation::variables_json() const {
  std::map<std::string, Json> values;
  const auto take = [&](const JsonField& variables) {
    for (const auto& [name, value] : variables.members())
      values[name] = value ? verbatim_json(value.json()) : Json();
  };
  const std::string& defaults = call_.dispatcher.options().template_variables;
  if (!defaults.empty()) take(JsonField::parse_object(defaults, "the request's body"));
  if (reasons_) values["enable_thinking"] = *reasons_;
  if (!effort_.empty()) values["reasoning_effort"] = effort_;
  take(call_.body["chat_template_kwargs"]);
  return spaced_json(values);
}

Request Conversation::take_request() {
  if (const JsonField variables = call_.body["chat_template_kwargs"])
    count_tool_values(variables.json());
  TypedChat chat;
  if (const std::string& system = call_.dispatcher.options().system;
      !system.empty() && !messages_.empty() && messages_[0].role != "system")
    chat.messages.push_back({"system", system});
  for (Message& message : messages_) {
    if (message.role == "system" && !message.text.empty()) {
      drop_billing_line(message);
      if (message.text.empty() && message.images.empty()) continue;
    }
    chat.messages.push_back(std::move(message));
  }
  decode_pictures(call_, chat.messages);
  ReplyOptions options = reply;
  options.relaxes_tools = true;
  if (!options.reasoning_tokens) options.reasoning_tokens = effort_tokens_;
  // Some templates have no switch, and some models ignore it.
  if (!call_.body["chat_template_kwargs"]["enable_thinking"].flag().value_or(
          reasons_.value_or(true))) {
    options.reasoning_tokens = 0;
  }
  chat.settings = {
      .tools_json = tools_.empty() ? "" : spaced_json(std::exchange(tools_, {})),
      .variables_json = variables_json(),
      .add_generation_prompt =
          !reply.prefill.empty() || call_.body["add_generation_prompt"].flag().value_or(true),
      .now = call_.dispatcher.options().date};
  return call_.dispatcher.engine().typed_chat_request(std::move(chat), options, call_.limits.text);
}

}  // namespace lockstep::server
