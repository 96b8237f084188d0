#include "cli/input/records.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/json_value.h"
#include "base/message_text.h"
#include "cli/input/saved_json.h"

namespace lockstep::cli {
namespace {

using RecordReader = FunctionRef<void(const RecordName&, const JsonField&)>;

std::string_view without_leading_space(std::string_view text) {
  return text.substr(std::min(text.size(), text.find_first_not_of(" \t\r\n")));
}

// Where the brace or bracket that `text` begins with is closed, or npos.
size_t find_closing(std::string_view text, char open, char close) {
  size_t depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      i = closing_quote(text, i);
    } else if (text[i] == open) {
      ++depth;
    } else if (text[i] == close && --depth == 0) {
      return i;
    }
  }
  return text.npos;
}

// A record runs to the end of the line that closes its brace. If none does, it is one line that was
// cut short, unless that line is a lone brace, as `jq` and editors indent an object.
std::string_view next_record(std::string_view text) {
  const auto to_end_of_line = [&](size_t from) {
    return text.substr(0, text.find_first_of("\r\n", from));
  };
  const std::string_view line = without_leading_space(to_end_of_line(0));
  if (!line.starts_with('{')) return to_end_of_line(0);
  const size_t closing = find_closing(text, '{', '}');
  if (closing != text.npos) return to_end_of_line(closing);
  return first_character(line.substr(1)) == '\0' ? text : to_end_of_line(0);
}

bool is_quote(char character) { return character == '"' || character == '\''; }

// Prose may begin with a bracket and a quotation too. But it has words after the quotation, or
// after the closing bracket.
bool is_like_string_array(std::string_view text) {
  const std::string_view item = without_leading_space(text.substr(1));
  if (item.empty() || !is_quote(item[0])) return false;
  size_t end = 1;
  while (end < item.size() && item[end] != item[0]) end += item[end] == '\\' ? 2 : 1;
  const auto after = [](std::string_view whole, size_t at) {
    return at < whole.size() ? first_character(whole.substr(at + 1)) : '\0';
  };
  const char next = after(item, end);
  if (next != ',' && next != ']' && next != '\0' && !is_quote(next)) return false;
  const size_t closing = find_closing(text, '[', ']');
  return closing == text.npos || text.find_first_not_of(",; \t\r\n", closing + 1) == text.npos ||
         after(text, closing) == '[';
}

void read_record(size_t number, const JsonField& record, RecordReader read) {
  read({number, record["id"] ? record["id"].json() : ""}, record);
}

size_t read_json_lines(const TextFile& file, RecordReader read,
                       FunctionRef<void(std::string_view)> check) {
  size_t records = 0;
  std::string_view text = file.text;
  for (size_t number = 1; !text.empty(); ++number) {
    if (text.starts_with("\uFEFF")) text.remove_prefix(3);  // from files that were concatenated
    const std::string_view record = next_record(text);
    text.remove_prefix(std::min(text.size(), record.size() + 1));
    if (without_leading_space(record).empty()) continue;
    ++records;
    with_subject(fmt::format("{}, line {}", file.name, number), [&] {
      check(record);
      Json value = parse_saved_json(record, number);
      if (!value.is_object())
        fail(ErrorKind::kInvalidArgument, "expected a JSON object, found {}", excerpt(record));
      read_record(number, JsonField(std::move(value)), read);
    });
    number += std::ranges::count(record, '\n');
  }
  return records;
}

// Each item is dropped once it has been read, so the array is never in memory as a tree.
size_t read_json_array(const TextFile& file, std::string_view string_key, RecordReader read) {
  size_t records = 0;
  const auto take = [&](JsonPath path, const Json& value) {
    if (path.size() != 1) return true;
    with_subject(fmt::format("record {}", ++records), [&] {
      if (!value.is_object() && !value.is_string()) {
        fail(ErrorKind::kInvalidArgument, "expected a JSON object or a string, found {}",
             excerpt(json_text(value)));
      }
      read_record(records, JsonField(value.is_object() ? value : Json{{string_key, value}}), read);
    });
    return false;
  };
  with_subject(file.name, [&] { return parse_saved_json(file.text, 1, take); });
  return records;
}

}  // namespace

Json RecordName::json() const {
  Json object = {{"line", number}};
  if (!id.empty()) object["id"] = verbatim_json(id);
  return object;
}

char first_character(std::string_view text) {
  text = without_leading_space(text);
  return text.empty() ? '\0' : text[0];
}

bool is_json_array(std::string_view text) {
  text = without_leading_space(text);
  if (!text.starts_with('[')) return false;
  if (const std::string_view item = without_leading_space(text.substr(1)); item.starts_with('{')) {
    if (is_quote(first_character(item.substr(1)))) return true;
  }
  if (is_like_string_array(text)) return true;
  try {
    parse_json(text, [](JsonPath, const Json&) { return false; });
    return true;
  } catch (const Error&) {
    return false;
  }
}

bool first_object_has_key(std::string_view text, std::string_view key) {
  text = without_leading_space(text);
  const bool is_like_json = text.starts_with('{') && is_quote(first_character(text.substr(1)));
  text = text.substr(0, is_like_json ? find_closing(text, '{', '}') : text.find('\n'));
  return text.find(fmt::format("\"{}\"", key)) != text.npos ||
         (is_like_json && text.find(fmt::format("'{}':", key)) != text.npos);
}

std::optional<JsonField> first_record(std::string_view text) {
  if (first_character(text) != '{') return std::nullopt;
  try {
    return JsonField::parse_object(next_record(without_leading_space(text)), "the record");
  } catch (const Error&) {
    return std::nullopt;
  }
}

void for_each_record(const TextFile& file, std::string_view string_key, RecordReader read,
                     FunctionRef<void(std::string_view)> check) {
  if (first_character(file.text) == '[') {
    with_subject(file.name, [&] { check(file.text); });
    if (read_json_array(file, string_key, read) == 0)
      fail(ErrorKind::kInvalidArgument, "{} is an empty array", file.name);
  } else if (read_json_lines(file, read, check) == 0) {
    fail(ErrorKind::kInvalidArgument, "{} has no lines of JSON", file.name);
  }
}

void reject_record(const JsonField& record, std::string_view expectation) {
  constexpr size_t kMaxKeysShown = 8;
  std::vector<std::string> keys;
  for (const auto& [key, value] : record.members()) {
    if (value && keys.size() < kMaxKeysShown) keys.push_back(excerpt(key));
  }
  fail(ErrorKind::kInvalidArgument, "expected {}, found {}", expectation,
       keys.empty() ? "an empty record" : list_text(keys));
}

}  // namespace lockstep::cli
