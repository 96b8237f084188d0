#include "base/json.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "base/json_value.h"

namespace lockstep {
namespace {

// Builds a tree from the events of nlohmann's parser, which names these methods. The library's own
// builder searches an ordered object for each key that it adds, which takes quadratic time.
class TreeBuilder {
 public:
  TreeBuilder(std::string_view text, const JsonFilter& filter, RepeatedKey repeated_key)
      : text_(text), filter_(filter), repeated_key_(repeated_key) {}

  Json take() { return values_.empty() ? Json() : std::move(values_.back()); }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*spelling*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(Json::binary_t& /*bytes*/) { return false; }
  bool start_object(size_t /*size*/) { return open(); }
  bool start_array(size_t /*size*/) { return open(); }
  bool end_array() { return add(close()); }

  bool key(const std::string& name) {
    path_.back() = name;
    return true;
  }

  bool end_object() {
    Json::array_t items = close();
    Json::object_t members;
    members.reserve(items.size() / 2);
    std::unordered_map<std::string_view, Json*> places;
    for (size_t i = 0; i < items.size(); i += 2) {
      const auto& name = items[i].get_ref<const std::string&>();
      Json*& place = places[name];
      if (place != nullptr && repeated_key_ == RepeatedKey::kFirstWins) continue;
      if (place == nullptr) place = &members.emplace_back(name, nullptr).second;
      *place = std::move(items[i + 1]);
    }
    return add(std::move(members));
  }

  [[noreturn]] bool parse_error(size_t byte, const std::string& /*token*/,
                                const Json::exception& error) const {
    if (dynamic_cast<const Json::out_of_range*>(&error) != nullptr)
      fail(ErrorKind::kCorrupt, "expected JSON, found a number that is too large");
    fail(ErrorKind::kCorrupt, "expected JSON, found {} at byte {}, on line {}",
         byte > text_.size() ? "the end of the text" : "a syntax error", byte,
         std::ranges::count(text_.substr(0, byte - 1), '\n') + 1);
  }

 private:
  bool add(Json value) {
    if (filter_ && !filter_(path_, value)) return true;
    if (!path_.empty() && path_.back()) values_.emplace_back(std::move(*path_.back()));
    values_.push_back(std::move(value));
    return true;
  }

  bool open() {
    starts_.push_back(values_.size());
    path_.emplace_back();
    return true;
  }

  Json::array_t close() {
    const auto first = values_.begin() + static_cast<ptrdiff_t>(starts_.back());
    starts_.pop_back();
    path_.pop_back();
    Json::array_t items(std::make_move_iterator(first), std::make_move_iterator(values_.end()));
    values_.erase(first, values_.end());
    return items;
  }

  std::string_view text_;
  const JsonFilter& filter_;
  RepeatedKey repeated_key_;
  std::vector<Json> values_;    // of every open list and object, where each follows its key
  std::vector<size_t> starts_;  // where each open list or object begins in `values_`
  std::vector<std::optional<std::string>> path_;
};

// The library has no layout for one line with spaces, so it prints only the scalars.
void append_spaced(const Json& value, std::string& text) {
  if (value.is_structured()) {
    text += value.is_object() ? '{' : '[';
    for (auto item = value.begin(); item != value.end(); ++item) {
      if (item != value.begin()) text += ", ";
      if (value.is_object()) text.append(json_string(item.key())).append(": ");
      append_spaced(*item, text);
    }
    text += value.is_object() ? '}' : ']';
  } else if (value.is_binary()) {
    text.append(value.get_binary().begin(), value.get_binary().end());
  } else if (value.is_number_float() && std::isfinite(value.get<double>())) {
    const std::string digits = fmt::format("{}", value.get<double>());
    text.append(digits).append(digits.find_first_of(".e") == std::string::npos ? ".0" : "");
  } else {
    text += json_text(value);
  }
}

}  // namespace

size_t closing_quote(std::string_view text, size_t open) {
  for (size_t at = text.find('"', open + 1); at < text.size(); at = text.find('"', at + 1)) {
    const size_t backslashes = at - 1 - text.find_last_not_of('\\', at - 1);
    if (backslashes % 2 == 0) return at;
  }
  return text.size();
}

size_t count_json_values(std::string_view text) {
  size_t values = 1;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') i = closing_quote(text, i);
    if (c == ',' || c == '[' || c == '{') ++values;
  }
  return values;
}

void check_json_depth(std::string_view text) {
  size_t depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      i = closing_quote(text, i);
    } else if (c == '[' || c == '{') {
      if (++depth > kMaxJsonDepth) {
        fail(ErrorKind::kLimit, "JSON nests deeper than the limit of {} levels", kMaxJsonDepth);
      }
    } else if ((c == ']' || c == '}') && depth > 0) {
      --depth;
    }
  }
}

Json parse_json(std::string_view text, const JsonFilter& filter, RepeatedKey repeated_key) {
  check_json_depth(text);
  TreeBuilder builder(text, filter, repeated_key);
  Json::sax_parse(text.data(), text.data() + text.size(), &builder);
  return builder.take();
}

std::string json_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string json_string(std::string_view text) { return json_text(text); }

bool is_json_encodable(std::string_view text) {
  return json_string(text) == Json(text).dump(-1, ' ', false, Json::error_handler_t::ignore);
}

std::string spaced_json(const Json& value) {
  std::string text;
  append_spaced(value, text);
  return text;
}

Json verbatim_json(std::string_view text) {
  return Json::binary(std::vector<uint8_t>(text.begin(), text.end()));
}

Json rounded_json(double value) {
  return std::isfinite(value) ? verbatim_json(fmt::format("{:.6g}", value)) : Json();
}

}  // namespace lockstep
