#include "cli/input/turn.h"

#include <algorithm>

#include "base/error.h"
#include "base/json_value.h"
#include "lockstep/chat.h"
#include "media/decoding/data_url.h"

namespace lockstep::cli {
namespace {

Json parts_of_turn(const Turn& turn) {
  if (!turn.parts_json.empty()) return parse_json(turn.parts_json);
  Json parts = Json::array();
  for (const Image& image : turn.images)
    parts.push_back({{"type", "image_url"}, {"image_url", {{"url", image.data_url()}}}});
  if (!turn.text.empty()) parts.push_back({{"type", "text"}, {"text", turn.text}});
  return parts;
}

}  // namespace

bool has_images(std::span<const Turn> turns) {
  return std::ranges::any_of(turns, [](const Turn& turn) { return !turn.images.empty(); });
}

std::string turns_to_json(std::span<const Turn> turns) {
  std::vector<ChatMessage> plain;
  for (const Turn& turn : turns) plain.push_back({turn.role, turn.text});
  std::string json = messages_to_json(plain);
  if (!has_images(turns)) return json;
  Json list = parse_json(json);
  for (size_t i = 0; i < turns.size(); ++i) {
    if (!turns[i].images.empty()) list[i]["content"] = parts_of_turn(turns[i]);
  }
  return json_text(list);
}

Turn read_turn(const JsonField& message) {
  const JsonField content = message["content"];
  Turn turn = {message["role"].text(), content.is_list() ? "" : content.text()};
  if (message.members().size() > 2) message.reject("only a role and a content");
  if (!content.is_list()) return turn;
  for (const JsonField& part : content.items()) {
    if (part["type"].text() == "text") {
      turn.text.append(turn.text.empty() ? "" : "\n").append(part["text"].text());
      continue;
    }
    const JsonField url = part["image_url"]["url"];
    const std::string& data = url.text();
    turn.images.push_back(with_subject(url.path(), [&] { return image_from_data_url(data); }));
  }
  if (turn.images.empty()) content.reject("a string, or a list that has a picture");
  turn.parts_json = content.json();
  return turn;
}

}  // namespace lockstep::cli
