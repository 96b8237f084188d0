#include "base/json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace lockstep {

void check_json_depth(std::string_view text) {
  size_t depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (c == '\\') ++i;
    } else if (c == '[' || c == '{') {
      if (++depth > kMaxJsonDepth) {
        fail(ErrorKind::kLimit, "JSON nests deeper than the limit of {} levels", kMaxJsonDepth);
      }
    } else if ((c == ']' || c == '}') && depth > 0) {
      --depth;
    }
  }
}

Json parse_json(std::string_view text) {
  check_json_depth(text);
  try {
    return Json::parse(text.data(), text.data() + text.size());
  } catch (const Json::parse_error& error) {
    const std::string_view before = text.substr(0, error.byte - 1);
    fail(ErrorKind::kCorrupt, "expected JSON, found {} at byte {}, on line {}",
         error.byte > text.size() ? "the end of the text" : "a syntax error", error.byte,
         std::count(before.begin(), before.end(), '\n') + 1);
  } catch (const Json::out_of_range&) {
    fail(ErrorKind::kCorrupt, "expected JSON, found a number that is too large");
  }
}

std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace lockstep
