#include "text/chat/request_variables.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/encoding/utf8.h"
#include "base/error.h"
#include "text/jinja/values/json_reader.h"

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
  return role.is(Kind::kString) && std::ranges::count(kStandardRoles, role.as_bytes()) > 0;
}

const Value* find_reasoning(const Dict& message) {
  for (const std::string_view key : {"reasoning_content", "thinking", "reasoning"}) {
    const Value* found = message.find(key);
    if (found != nullptr && !found->is(Kind::kNone)) return found;
  }
  return nullptr;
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
  return Value(std::move(result));
}

// Writing JSON and reading it back replaces invalid UTF-8, which templates cannot hold.
Value literal_value(Budget& budget, std::string_view text) {
  return is_utf8(text) ? Value::string(budget, text, jinja::Origin::kLiteral)
                       : read_part(budget, "messages", json_string(text));
}

Value marked_value(Budget& budget, const MarkedText& marked) {
  const std::string_view bytes = marked.text;
  jinja::Text text(budget);
  size_t done = 0;
  for (const auto [begin, end] : marked.literal) {
    text.append(bytes.substr(done, begin - done));
    if (const std::string_view literal = bytes.substr(begin, end - begin); is_utf8(literal)) {
      text.append(literal, jinja::Origin::kLiteral);
    } else {
      text.append(literal_value(budget, literal).as_text());
    }
    done = end;
  }
  text.append(bytes.substr(done));
  return Value(std::move(text));
}

// What reading the value's JSON would give, without the copies of its strings that that takes.
Value arguments_value(Budget& budget, const Literal& value) {
  if (value.type == Literal::Type::kString) return literal_value(budget, value.text);
  if (value.type == Literal::Type::kArray) {
    List list(budget);
    for (const Literal& item : value.items) list.push(arguments_value(budget, item));
    return Value(std::move(list));
  }
  if (value.type != Literal::Type::kObject) return read_part(budget, "messages", value.text);
  Dict dict(budget);
  for (const Literal& item : value.items)
    dict.set(literal_value(budget, item.key), arguments_value(budget, item));
  return Value(std::move(dict));
}

Value calls_value(Budget& budget, std::span<const ToolCall> calls, bool arguments_as_text) {
  const auto text = [&](std::string_view bytes) { return literal_value(budget, bytes); };
  List list(budget);
  for (const ToolCall& call : calls) {
    Dict function(budget);
    function.set(text("name"), text(call.name));
    function.set(text("arguments"), arguments_as_text ? text(to_spaced_json_text(call.arguments))
                                                      : arguments_value(budget, call.arguments));
    Dict object(budget);
    object.set(text("id"), text(call.id));
    object.set(text("type"), text("function"));
    object.set(text("function"), Value(std::move(function)));
    list.push(Value(std::move(object)));
  }
  return Value(std::move(list));
}

MarkedText text_with_images(const Message& message, std::string_view image_text) {
  MarkedText marked;
  bool is_first = true;
  for (const std::string_view text : texts_around_images(message)) {
    if (!std::exchange(is_first, false)) marked.text += image_text;
    marked.append_literal(text);
  }
  return marked;
}

Value part_value(Budget& budget, std::string_view type, const Value* text = nullptr) {
  Dict part(budget);
  part.set(literal_value(budget, "type"), literal_value(budget, type));
  if (text != nullptr) part.set(literal_value(budget, "text"), *text);
  return Value(std::move(part));
}

Value parts_value(Budget& budget, const Message& message) {
  List list(budget);
  bool is_first = true;
  for (const std::string_view text : texts_around_images(message)) {
    if (!std::exchange(is_first, false)) list.push(part_value(budget, "image"));
    if (text.empty()) continue;
    const Value value = literal_value(budget, text);
    list.push(part_value(budget, "text", &value));
  }
  return Value(std::move(list));
}

Value content_text_value(Budget& budget, const Message& message, const TemplateTraits& traits) {
  const bool writes_calls = !message.calls.empty() && !traits.shows_calls;
  if (!writes_calls && message.images.empty()) return literal_value(budget, message.text);
  MarkedText content = text_with_images(message, traits.image_text);
  if (writes_calls) {
    write_calls(traits.syntax != nullptr ? *traits.syntax : built_in_syntax(), message.role,
                message.calls, content);
  }
  return marked_value(budget, content);
}

Value content_value(Budget& budget, const Message& message, const TemplateTraits& traits) {
  const bool takes_parts = (message.role == "user" && traits.takes_image_parts) ||
                           (message.role == "tool" && traits.takes_image_parts_in_results);
  if (takes_parts && !message.images.empty() && message.calls.empty())
    return parts_value(budget, message);
  Value text = content_text_value(budget, message, traits);
  if (!traits.needs_parts) return text;
  List list(budget);
  list.push(part_value(budget, "text", &text));
  return Value(std::move(list));
}

// A key that is among the message's fields keeps its place, and the others come after those.
Value message_value(Budget& budget, const Message& message, const TemplateTraits& traits) {
  const auto text = [&](std::string_view bytes) { return literal_value(budget, bytes); };
  Dict dict(budget);
  for (const Literal& field : message.fields.items) {
    dict.set(text(field.key), read_part(budget, "messages", to_json_text(field)));
  }
  if (!message.call_id.empty()) dict.set(text("tool_call_id"), text(message.call_id));
  if (!message.name.empty()) dict.set(text("name"), text(message.name));
  if (!message.reasoning.empty() || (traits.needs_reasoning && message.role == "assistant"))
    dict.set(text("reasoning_content"), text(message.reasoning));
  if (!message.calls.empty() && traits.shows_calls) {
    dict.set(text("tool_calls"),
             calls_value(budget, message.calls, traits.takes_arguments_as_text));
  }
  dict.set(text("role"), text(message.role));
  dict.set(text("content"), content_value(budget, message, traits));
  return normalize_message(budget, dict);
}

}  // namespace

Value messages_value(Budget& budget, std::string_view messages_json) {
  const Value given = read_part(budget, "messages", messages_json);
  require_objects("messages", given);
  List list(budget);
  for (const Value& message : given.as_list())
    list.push(normalize_message(budget, message.as_dict()));
  return Value(std::move(list));
}

Value messages_value(Budget& budget, std::span<const Message> messages,
                     const TemplateTraits& traits) {
  List list(budget);
  for (const Message& message : messages) list.push(message_value(budget, message, traits));
  return Value(std::move(list));
}

void add_request_variables(Budget& budget, const Value& messages, const ChatSettings& settings,
                           Dict& variables) {
  if (messages.as_list().empty()) {
    fail(ErrorKind::kInvalidArgument, "messages: expected at least one, found an empty list");
  }
  const auto set = [&](std::string_view name, const Value& value) {
    variables.set(Value::string(budget, name), value);
  };
  set("messages", messages);
  const Value tools =
      settings.tools_json.empty() ? Value::none() : read_part(budget, "tools", settings.tools_json);
  if (!tools.is(Kind::kNone)) require_objects("tools", tools);
  set("tools", tools);
  set("documents", Value::none());
  set("add_generation_prompt", Value::boolean(settings.add_generation_prompt));

  if (settings.variables_json.empty()) return;
  const Value further = read_part(budget, "variables", settings.variables_json);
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
