#include "cli/input/prompter.h"

#include <utility>

namespace lockstep::cli {

std::vector<Turn> Prompter::opening() const {
  const std::optional<std::string> text = system_in_force();
  if (!text) return {};
  return {{"system", *text}};
}

Request Prompter::for_turns(std::span<const Turn> turns) const {
  if (!is_raw) return for_messages(turns_to_json(turns), has_images(turns));
  const std::string marker = has_images(turns) ? engine.image_marker() : "";
  std::string text;
  std::vector<PromptImage> images;
  for (const Turn& turn : turns) {
    const bool says_where = turn.text.find(marker) != turn.text.npos;
    for (const Image& image : turn.images) {
      images.push_back({image});
      if (!says_where) text += marker;
    }
    text += turn.text;
  }
  Request placed = engine.image_request(text, std::move(images));
  Request request = for_tokens(std::move(placed.prompt));
  request.images = std::move(placed.images);
  return request;
}

Request Prompter::for_tokens(std::vector<TokenId> tokens) const {
  return {.prompt = std::move(tokens),
          .continues_prompt = true,
          .format = schema.empty() ? nullptr : Engine::json_format(schema)};
}

Request Prompter::for_messages(std::string messages_json, bool has_pictures) const {
  const ChatRequest chat = {
      .messages_json = std::move(messages_json), .variables_json = variables, .now = date};
  if (!schema.empty() || engine.replies_in_channels())
    return engine.chat_request(chat, {.schema_json = schema});
  if (!system_in_force() && !has_pictures) return {.prompt = engine.chat_prompt(chat)};
  // A request is fitted to the template, which may have no system role.
  Request fitted = engine.chat_request(chat, {});
  return {.prompt = std::move(fitted.prompt), .images = std::move(fitted.images)};
}

}  // namespace lockstep::cli
