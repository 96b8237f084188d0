#include "text/chat/typed_chat.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/json_value.h"
#include "text/reply/literals/literal_scanner.h"
#include "text/reply/reading/tags.h"

namespace lockstep {
namespace {

// A template's JSON reader limits the size of numbers, and the depth of the whole list of messages.
// Five levels of that list lie around a call's arguments.
bool fits_in_message(const Literal& value, size_t depth = 5) {
  if (value.type == Literal::Type::kString) return true;
  if (value.type == Literal::Type::kArray || value.type == Literal::Type::kObject) {
    const auto fits = [&](const Literal& item) { return fits_in_message(item, depth + 1); };
    return depth < kMaxJsonDepth && std::ranges::all_of(value.items, fits);
  }
  return Json::accept(value.text);
}

ToolCall read_call(Literal& call) {
  Literal* function = call.find("function");
  if (function == nullptr) fail(ErrorKind::kInvalidArgument, "expected 'function' in each call");
  const Literal* given = function->find("arguments");
  const bool is_text = given == nullptr || given->type == Literal::Type::kNull ||
                       given->type == Literal::Type::kString;
  return {take_string(call, "id"), take_string(*function, "name"),
          read_arguments(is_text ? take_string(*function, "arguments") : to_json_text(*given))};
}

// OpenAI's forms have the URL in `image_url`, and those of transformers have it in the others.
Literal* find_image_url(Literal& part) {
  for (const std::string_view key : {"image_url", "image", "url", "base64"}) {
    Literal* url = part.find(key);
    if (url != nullptr && url->type == Literal::Type::kObject) url = url->find("url");
    if (url != nullptr && url->type == Literal::Type::kString) return url;
  }
  return nullptr;
}

bool is_image_part(Literal& part) {
  const Literal* type = part.find("type");
  return type != nullptr && (type->text == "image_url" || type->text == "image");
}

MessageImage read_image_part(Literal& part, std::string subject) {
  Literal* url = find_image_url(part);
  if (url == nullptr) fail(ErrorKind::kInvalidArgument, "expected a data URL in 'image_url'");
  Literal* inner = part.find("image_url");
  const Literal* detail = inner != nullptr ? inner->find("detail") : nullptr;
  if (detail == nullptr) detail = part.find("detail");
  MessageImage image = {.url = std::move(url->text), .subject = std::move(subject)};
  if (detail != nullptr && detail->text == "low") image.max_tokens = kLowDetailTokens;
  return image;
}

void read_content_part(Literal& part, std::string subject, Message& message) {
  if (part.type == Literal::Type::kString) return append_content(message, "\n", part.text);
  if (is_image_part(part))
    return append_content(message, "", "", {read_image_part(part, std::move(subject))});
  if (const std::string type = take_string(part, "type"); type != "text") {
    fail(ErrorKind::kInvalidArgument, "expected the type 'text' or 'image_url', found {}",
         excerpt(type));
  }
  append_content(message, "\n", take_string(part, "text"));
}

void read_message_content(Literal& fields, const std::string& subject, Message& message) {
  Literal* content = fields.find("content");
  if (content == nullptr || content->type != Literal::Type::kArray) {
    message.text = take_string(fields, "content");
    return;
  }
  size_t number = 0;
  for (Literal& part : std::exchange(content->items, {})) {
    const std::string name = fmt::format("part {}", ++number);
    with_subject(name,
                 [&] { read_content_part(part, fmt::format("{}: {}", subject, name), message); });
  }
}

Message read_message(Literal fields, const std::string& subject) {
  if (fields.type != Literal::Type::kObject) {
    fail(ErrorKind::kInvalidArgument, "expected an object, found {}",
         excerpt(to_json_text(fields)));
  }
  // A value of another type stays among the fields, for templates that have a use for it.
  const auto take_if_text = [&](std::string_view key) {
    const Literal* value = fields.find(key);
    return value != nullptr && value->type == Literal::Type::kString ? take_string(fields, key)
                                                                     : "";
  };
  Message message = {.role = take_string(fields, "role"),
                     .reasoning = take_if_text("reasoning_content"),
                     .call_id = take_if_text("tool_call_id"),
                     .name = take_if_text("name")};
  read_message_content(fields, subject, message);
  if (Literal* calls = fields.find("tool_calls")) {
    for (Literal& call : calls->items) message.calls.push_back(read_call(call));
  }
  fields.erase("tool_calls");
  message.fields = std::move(fields);
  return message;
}

}  // namespace

std::vector<Message> read_messages(std::string_view messages_json) {
  std::optional<Literal> list = read_literal(messages_json, Dialect::kJson);
  if (!list || list->type != Literal::Type::kArray) {
    fail(ErrorKind::kInvalidArgument, "messages: expected a list in JSON, found {}",
         excerpt(messages_json));
  }
  std::vector<Message> messages;
  for (Literal& fields : list->items) {
    const std::string subject = fmt::format("message {}", messages.size() + 1);
    messages.push_back(
        with_subject(subject, [&] { return read_message(std::move(fields), subject); }));
  }
  return messages;
}

bool has_image_parts(std::string_view messages_json) {
  std::optional<Literal> list = read_literal(messages_json, Dialect::kJson);
  if (!list) return false;
  for (Literal& message : list->items) {
    Literal* content = message.find("content");
    if (content == nullptr) continue;
    for (Literal& part : content->items) {
      if (is_image_part(part) && find_image_url(part) != nullptr) return true;
    }
  }
  return false;
}

bool has_string_content(std::string_view messages_json) {
  std::optional<Literal> list = read_literal(messages_json, Dialect::kJson);
  return list && std::ranges::any_of(list->items, [](Literal& message) {
           const Literal* content = message.find("content");
           return content != nullptr && content->type == Literal::Type::kString;
         });
}

size_t count_images(std::span<const Message> messages) {
  size_t count = 0;
  for (const Message& message : messages) count += message.images.size();
  return count;
}

ChatSettings settings_of(const ChatRequest& request) {
  return {request.tools_json, request.variables_json, request.add_generation_prompt, request.now};
}

Literal read_arguments(std::string_view text) {
  if (without_trailing_space(text).empty()) return Literal::object();
  std::optional<Literal> value = read_literal(text, Dialect::kLooseJson);
  if (value && value->type == Literal::Type::kObject && fits_in_message(*value)) {
    return std::move(*value);
  }
  Literal wrapper = Literal::object();
  wrapper.add("arguments", Literal::string(std::string(text)));
  return wrapper;
}

void append_paragraph(std::string& text, std::string_view paragraph) {
  if (!text.empty() && !paragraph.empty()) text += "\n\n";
  text += paragraph;
}

void append_content(Message& message, std::string_view separator, std::string_view text,
                    std::vector<MessageImage> images) {
  const size_t last_image = message.images.empty() ? 0 : message.images.back().offset;
  const size_t first_image = images.empty() ? text.size() : images[0].offset;
  if (last_image < message.text.size() && first_image > 0) message.text += separator;
  for (MessageImage& image : images) {
    image.offset += message.text.size();
    message.images.push_back(std::move(image));
  }
  message.text += text;
}

std::vector<std::string_view> texts_around_images(const Message& message) {
  const std::string_view text = message.text;
  std::vector<std::string_view> texts;
  size_t done = 0;
  for (const MessageImage& image : message.images) {
    texts.push_back(text.substr(done, image.offset - done));
    done = image.offset;
  }
  texts.push_back(text.substr(done));
  return texts;
}

std::string take_string(Literal& object, std::string_view key) {
  Literal* value = object.find(key);
  if (value == nullptr || value->type == Literal::Type::kNull) return {};
  if (value->type != Literal::Type::kString) {
    fail(ErrorKind::kInvalidArgument, "expected a string for '{}', found {}", key,
         excerpt(to_json_text(*value)));
  }
  return std::exchange(value->text, {});
}

}  // namespace lockstep
