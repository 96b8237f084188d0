#include "server/routes/content.h"

#include <fmt/core.h>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "base/encoding/base64.h"
#include "base/encoding/utf8.h"
#include "base/error.h"
#include "base/json_value.h"

namespace lockstep::server {
namespace {

// Nothing unless `base64` holds UTF-8, and `media_type` says that it is text.
std::optional<std::string> decoded_text(std::string_view media_type, std::string_view base64) {
  if (!media_type.starts_with("text/") && !media_type.starts_with("application/json"))
    return std::nullopt;
  std::optional<std::string> text = from_base64(base64);
  return text && is_utf8(*text) ? std::move(text) : std::nullopt;
}

// Puts the headings that are given, such as a title, on lines of their own before `text`.
std::optional<std::string> with_headings(const std::vector<JsonField>& headings,
                                         const std::optional<std::string>& text) {
  if (!text) return std::nullopt;
  std::string whole;
  for (const JsonField& heading : headings) append_line(whole, heading.text_or(""));
  append_line(whole, *text);
  return whole;
}

// Anthropic's form.
std::optional<std::string> text_of_document(const JsonField& source) {
  const std::string type = source["type"].text_or("");
  if (type == "text") return source["data"].text();
  if (type != "base64") return std::nullopt;
  return decoded_text(source["media_type"].text_or(""), source["data"].text_or(""));
}

// OpenAI's form, which is a data URL.
std::optional<std::string> text_of_file(const JsonField& file) {
  constexpr std::string_view kScheme = "data:";
  constexpr std::string_view kEncoding = ";base64,";
  const std::string data = file["file_data"].text_or("");
  const std::string_view url = data;
  const size_t encoding = url.find(kEncoding);
  if (!url.starts_with(kScheme) || encoding == std::string_view::npos) return std::nullopt;
  return decoded_text(url.substr(kScheme.size()), url.substr(encoding + kEncoding.size()));
}

std::string tool_name_in(const JsonField& tool) {
  return tool["name"]
      .otherwise(tool["definition"]["name"])
      .otherwise(tool["server_name"])
      .text_or("");
}

// Nothing for a part that holds other parts, or something other than text.
std::optional<std::string> text_in_part(const JsonField& part) {
  if (part.is_text()) return part.text();
  const std::string type = part.object()["type"].text();
  if (type == "text" || type.ends_with("_text")) return part["text"].text();
  if (type == "refusal") return part["refusal"].text();
  if (type == "thinking" || type == "redacted_thinking") return "";
  if (type == "document")
    return with_headings({part["title"], part["context"]}, text_of_document(part["source"]));
  if (type == "file" || type == "input_file") {
    const JsonField file = part["file"].otherwise(part);
    return with_headings({file["filename"]}, text_of_file(file));
  }
  if (type == "tool_reference" || type == "tool_addition") {
    return fmt::format("[The tool {} is available.]",
                       part["tool_name"].text_or(tool_name_in(part["tool"].otherwise(part))));
  }
  if (type == "tool_removal")
    return fmt::format("[The tool {} is no longer available.]", tool_name_in(part["tool"]));
  return std::nullopt;
}

bool is_image(const JsonField& part) {
  if (part.is_text()) return false;
  const std::string& type = part.object()["type"].text();
  if (type == "file" || type == "input_file") {
    const JsonField data = part["file"].otherwise(part)["file_data"];
    return data.is_text() && data.text().starts_with("data:image/");
  }
  return type == "image" || type == "image_url" || type == "input_image" ||
         type == "computer_screenshot";
}

// Clients mix up the APIs' forms, so each is taken everywhere. A file's id or another URL is kept
// too, since decoding then says why it cannot be used.
std::string url_of_image(const Json& part) {
  const Json& source = member(part, "source");
  for (const Json* data : {&member(source, "data"), &member(part, "data")}) {
    if (!data->is_string()) continue;
    const auto& text = data->get_ref<const std::string&>();
    return text.starts_with("data:") ? text : "data:;base64," + text;
  }
  for (const Json* url :
       {&member(part, "image_url", "url"), &member(part, "image_url"), &member(source, "url"),
        &member(part, "file", "file_data"), &member(part, "file_data"), &member(part, "url"),
        &member(source, "file_id"), &member(part, "file_id")}) {
    if (url->is_string()) return url->get<std::string>();
  }
  return {};
}

MessageImage image_in_part(const JsonField& part) {
  MessageImage image = {.url = url_of_image(part.value()), .subject = part.path()};
  if (member(part.value(), "image_url", "detail") == "low" ||
      member(part.value(), "detail") == "low")
    image.max_tokens = kLowDetailTokens;
  return image;
}

// All the APIs' names for one kind of part give one note, and so one prompt.
std::string note_for(std::string_view type) {
  const auto has = [&](std::string_view word) { return type.find(word) != std::string_view::npos; };
  const std::string what = has("image") || has("screenshot") ? "An image"
                           : has("audio")                    ? "An audio clip"
                           : has("document") || has("file")
                               ? "A file"
                               : fmt::format("A part of the type {}", excerpt(type));
  return fmt::format("[{} was left out: this model reads only text.]", what);
}

}  // namespace

std::string why_no_images(const Engine& engine) {
  try {
    static_cast<void>(engine.image_marker());
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

void append_line(std::string& text, std::string_view more) {
  text.append(text.empty() || more.empty() ? "" : "\n").append(more);
}

bool PartReader::add_known_part(const JsonField& part, Message& message) const {
  if (takes_images_ && is_image(part)) {
    std::vector<MessageImage> images;
    images.push_back(image_in_part(part));
    append_content(message, "", "", std::move(images));
    return true;
  }
  const auto add_nested = [&](const std::vector<JsonField>& headings, const JsonField& content) {
    for (const JsonField& heading : headings) append_content(message, "\n", heading.text_or(""));
    add_content(content, message);
  };
  const std::string type = part.is_text() ? "text" : part.object()["type"].text();
  if (type == "compaction" || type == "mcp_tool_result" || type == "tool_result") {
    add_content(part["content"], message);
  } else if (type == "search_result") {
    add_nested({part["title"], part["source"]}, part["content"]);
  } else if (type == "document" && part["source"]["type"].text_or("") == "content") {
    add_nested({part["title"], part["context"]}, part["source"]["content"]);
  } else if (const std::optional<std::string> text = text_in_part(part)) {
    append_content(message, "\n", *text);
  } else {
    return false;
  }
  return true;
}

void PartReader::add_part(const JsonField& part, Message& message) const {
  if (!add_known_part(part, message)) append_content(message, "\n", note_for(part["type"].text()));
}

void PartReader::add_content(const JsonField& content, Message& message) const {
  if (content.is_text()) return add_part(content, message);
  if (content && !content.is_list()) content.reject("a string or a list of parts");
  for (const JsonField& part : content.items()) add_part(part, message);
}

bool PartReader::can_read(const JsonField& part) const {
  Message unused;
  return (takes_images_ && is_image(part)) || add_known_part(part, unused);
}

std::string text_of_content(const JsonField& content) {
  Message message;
  PartReader(false).add_content(content, message);
  return std::move(message.text);
}

void require_readable_question(const JsonField& last_message, const Engine& engine) {
  const JsonField content = last_message["content"];
  if (!last_message["role"].is_among(R"(["user"])") || !content.is_list()) return;
  for (const JsonField& part : content.items()) {
    if (PartReader(engine.reads_images()).can_read(part)) continue;
    const std::string type = excerpt(part["type"].text());
    if (!is_image(part))
      part.refuse(fmt::format("Lockstep takes only text and images, and this part is {}", type));
    part.refuse(fmt::format("this model reads only text, and this part is {}: {}", type,
                            why_no_images(engine)));
  }
}

}  // namespace lockstep::server
