#include "text/chat/request_variables.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "text/jinja/json_reader.h"
#include "text/reply/reply_shape.h"

namespace lockstep {
namespace {

using jinja::Budget;
using jinja::Dict;
using jinja::Kind;
using jinja::List;
using jinja::Value;

// Templates build special tokens from these, as in '<|' + role + '|>', so they are not literal.
constexpr auto kStandardRoles =
    std::to_array<std::string_view>({"system", "developer", "user", "assistant", "tool", "function",
                                     "ipython", "model", "observation"});

Value read_part(Budget& budget, std::string_view name, std::string_view json) {
  return with_subject(name, [&] {
    return read_json(budget, json, jinja::Origin::kLiteral, ErrorKind::kInvalidArgument);
  });
}

void require_objects(std::string_view name, const Value& list) {
  if (!list.is(Kind::kList)) {
    fail(ErrorKind::kInvalidArgument, "{}: expected a list, found {}", name, list.type_name());
  }
  for (const Value& item : list.as_list()) {
    if (!item.is(Kind::kDict)) {
      fail(ErrorKind::kInvalidArgument, "{}: expected objects in the list, found {}", name,
           item.type_name());
    }
  }
}

bool is_standard_role(const Value& role) {
  return role.is(Kind::kString) && std::find(kStandardRoles.begin(), kStandardRoles.end(),
                                             role.as_bytes()) != kStandardRoles.end();
}

const Value* find_reasoning(const Dict& message) {
  for (const std::string_view key : {"reasoning_content", "thinking", "reasoning"}) {
    const Value* found = message.find(key);
    if (found != nullptr && !found->is(Kind::kNone)) return found;
  }
  return nullptr;
}

void append_python_calls(Budget& budget, Dict& message) {
  const auto string_field = [&](std::string_view key) {
    const Value* found = message.find(key);
    return found != nullptr && found->is(Kind::kString) ? found : nullptr;
  };
  const Value* calls = string_field(kPythonCallsField);
  const Value* role = string_field("role");
  if (calls == nullptr || role == nullptr || role->as_bytes() != "assistant") return;
  jinja::Text text(budget);
  if (const Value* content = string_field("content")) {
    text.append(content->as_bytes(), jinja::Origin::kLiteral);
  }
  text.append(kPythonListTags.open);
  text.append(calls->as_bytes(), jinja::Origin::kLiteral);
  text.append(kPythonListTags.close);
  message.set(Value::string(budget, "content"), Value(std::move(text)));
}

// Like transformers, drops null fields and offers reasoning under both names that templates read.
Value normalize_message(Budget& budget, const Dict& message) {
  Dict result(budget);
  const Value* reasoning = find_reasoning(message);
  if (reasoning != nullptr) result.set(Value::string(budget, "thinking"), *reasoning);
  for (const auto& [key, value] : message) {
    if (key.as_bytes() == "role" && is_standard_role(value)) {
      result.set(key, Value::string(budget, value.as_bytes()));
    } else if (!value.is(Kind::kNone)) {
      result.set(key, value);
    }
  }
  if (reasoning != nullptr) result.set(Value::string(budget, "reasoning_content"), *reasoning);
  append_python_calls(budget, result);
  return Value(std::move(result));
}

Value read_messages(Budget& budget, std::string_view json) {
  const Value given = read_part(budget, "messages", json);
  require_objects("messages", given);
  if (given.as_list().empty()) {
    fail(ErrorKind::kInvalidArgument, "messages: expected at least one, found an empty list");
  }
  List messages(budget);
  for (const Value& message : given.as_list()) {
    messages.push(normalize_message(budget, message.as_dict()));
  }
  return Value(std::move(messages));
}

}  // namespace

void add_request_variables(Budget& budget, const ChatRequest& request, Dict& variables) {
  const auto set = [&](std::string_view name, const Value& value) {
    variables.set(Value::string(budget, name), value);
  };
  set("messages", read_messages(budget, request.messages_json));
  const Value tools =
      request.tools_json.empty() ? Value::none() : read_part(budget, "tools", request.tools_json);
  if (!tools.is(Kind::kNone)) require_objects("tools", tools);
  set("tools", tools);
  set("documents", Value::none());
  set("add_generation_prompt", Value::boolean(request.add_generation_prompt));

  if (request.variables_json.empty()) return;
  const Value further = read_part(budget, "variables", request.variables_json);
  if (!further.is(Kind::kDict)) {
    fail(ErrorKind::kInvalidArgument, "variables: expected an object, found {}",
         further.type_name());
  }
  for (const auto& [key, value] : further.as_dict()) {
    const std::string_view name = key.as_bytes();
    if (name == "messages" || name == "tools" || name == "add_generation_prompt") {
      fail(ErrorKind::kInvalidArgument, "variables: '{}' has its own field in the request", name);
    }
    variables.set(key, value);
  }
}

}  // namespace lockstep
