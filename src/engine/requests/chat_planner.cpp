#include "engine/requests/chat_planner.h"

#include <set>

#include "base/error.h"
#include "base/json_field.h"
#include "base/json_value.h"
#include "text/chat/fitted_prompt.h"
#include "text/reply/reply_grammar.h"

namespace lockstep {
namespace {

Json read_argument(std::string_view name, std::string_view json) {
  try {
    return parse_json(json);
  } catch (const Error& error) {
    fail(ErrorKind::kInvalidArgument, "{}: {}", name, error.what());
  }
}

// Every syntax can write these with no quoting.
bool is_tool_name(std::string_view name) {
  constexpr std::string_view kAllowed =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
  return !name.empty() && name.size() <= kMaxToolNameBytes &&
         name.find_first_not_of(kAllowed) == std::string_view::npos;
}

Tool read_tool(const Json& entry) {
  const Json& function = entry.contains("function") ? entry["function"] : entry;
  if (!member(function, "name").is_string())
    fail(ErrorKind::kInvalidArgument, "tools: expected a function with a name in each");
  Tool tool = {.name = function["name"].get<std::string>()};
  if (!is_tool_name(tool.name)) {
    fail(ErrorKind::kInvalidArgument,
         "tools: a name should have 1 to {} letters, digits, '_', '-' or '.', but one is {}",
         kMaxToolNameBytes, excerpt(tool.name));
  }
  const Json& schema = member(function, "parameters");
  tool.parameters =
      std::make_shared<Json>(schema.is_null() ? parse_json(R"({"properties": {}})") : schema);
  tool.is_strict = member(function, "strict") == true;
  return tool;
}

// The prefill begins the answer, so any reasoning that the template has opened is left empty.
void append_prefill(std::string_view prefill, MarkedText& prompt, ReplyShape& shape) {
  if (shape.reasoning == ReasoningStart::kOpen)
    prompt.text += fmt::format("\n{}\n\n", shape.reasoning_tags.close);
  if (shape.syntax != nullptr) prompt.text += shape.syntax->before_answer;
  shape.reasoning = ReasoningStart::kNever;
  shape.has_begun_answer = true;
  prompt.append_literal(prefill);
}

}  // namespace

std::vector<Tool> callable_tools(const Json& list, const ReplyOptions& reply) {
  if (!list.is_array() && !list.is_null())
    fail(ErrorKind::kInvalidArgument, "tools: expected a list");
  if (list.size() > kMaxTools)
    fail(ErrorKind::kLimit, "there are {} tools; the limit is {}", list.size(), kMaxTools);
  const std::set<std::string> allowed(reply.allowed_tools.begin(), reply.allowed_tools.end());
  std::set<std::string> names;
  std::vector<Tool> tools;
  for (const Json& entry : list) {
    Tool tool = read_tool(entry);
    if (!names.insert(tool.name).second)
      fail(ErrorKind::kInvalidArgument, "tools: two are named {}", excerpt(tool.name));
    if (reply.tool_choice != ToolChoice::kNone && (allowed.empty() || allowed.contains(tool.name)))
      tools.push_back(std::move(tool));
  }
  for (const std::string& name : allowed) {
    if (!names.contains(name))
      fail(ErrorKind::kInvalidArgument, "tool_choice: no tool is named {}", excerpt(name));
  }
  if (tools.empty() && reply.tool_choice == ToolChoice::kRequired)
    fail(ErrorKind::kInvalidArgument, "tool_choice: a call is required, but there are no tools");
  return tools;
}

std::shared_ptr<const ReplyFormat> make_format(ReplyShape shape, const ReplyOptions& reply) {
  std::vector<std::string> warnings;
  std::shared_ptr<const Grammar> grammar = reply_grammar(shape, reply, &warnings);
  return std::make_shared<ReplyFormat>(
      ReplyFormat{std::move(shape), std::move(grammar), reply, std::move(warnings)});
}

ChatPlan plan_chat(const ChatTemplate& chat_template, const TemplateTraits& traits, TypedChat chat,
                   const ReplyOptions& reply) {
  const std::string& tools = chat.settings.tools_json;
  ReplyShape shape = {
      .tools = callable_tools(read_argument("tools", tools.empty() ? "[]" : tools), reply)};
  if (!reply.prefill.empty() &&
      (!reply.schema_json.empty() || reply.tool_choice == ToolChoice::kRequired)) {
    fail(ErrorKind::kUnsupported,
         "an answer that has been begun cannot be held to a schema or to a forced call");
  }
  auto [prompt, syntax, images] =
      fitted_prompt(chat_template, traits, std::move(chat), !shape.tools.empty());
  shape.syntax = syntax;
  if (traits.reasoning_tags) shape.reasoning_tags = *traits.reasoning_tags;
  shape.reasoning = reasoning_start(traits, prompt.text);
  if (!reply.prefill.empty()) append_prefill(reply.prefill, prompt, shape);
  ChatPlan plan = {std::move(prompt), std::move(shape), {}};
  for (const MessageImage& image : images)
    plan.images.push_back({image.picture.value(), image.max_tokens});
  return plan;
}

}  // namespace lockstep
