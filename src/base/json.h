// The JSON value type, with its parser and its two printed forms. Include json_value.h where the
// values are used, and see json_field.h for reading them.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace lockstep {

// Objects keep the order of their keys, so finding or adding a key takes linear time. Never do
// either once for each key of an object that came from outside.
using Json = nlohmann::ordered_json;

inline constexpr size_t kMaxJsonDepth = 64;

// The offset of the quote that closes the string which opens at `open`, or else the text's size.
size_t closing_quote(std::string_view text, size_t open);
// Raises kLimit if `text` nests deeper than kMaxJsonDepth.
void check_json_depth(std::string_view text);
// Counts values without parsing, by the commas and the opening brackets outside strings. An empty
// list or object counts twice.
size_t count_json_values(std::string_view text);

// The keys that lead from the root to a value. An item of a list has no key.
using JsonPath = std::span<const std::optional<std::string>>;
// Sees each value once it is complete, and returns whether the tree should keep it. This lets a
// caller store a huge list in a form of its own.
using JsonFilter = std::function<bool(JsonPath path, const Json& value)>;

// Which value a key keeps if an object repeats it. Its position is always the first.
enum class RepeatedKey { kLastWins, kFirstWins };

// Takes linear time. Raises kCorrupt for malformed JSON and kLimit for deep nesting; callers bound
// the size.
Json parse_json(std::string_view text, const JsonFilter& filter = {},
                RepeatedKey repeated_key = RepeatedKey::kLastWins);

// Without white space. Here and below, invalid UTF-8 becomes U+FFFD.
std::string json_text(const Json& value);
// `text` as a JSON string, in quotes.
std::string json_string(std::string_view text);

// Whether `text` is valid UTF-8. It serves the core-only build, which has no utf8proc; is_utf8() is
// faster.
bool is_json_encodable(std::string_view text);

// The form of everything that users see: one line, with a space after each comma and colon, as
// Python prints it. A float has the fewest digits that give it back exactly.
std::string spaced_json(const Json& value);

// A value that spaced_json() prints as `text`, which must be JSON. Nothing else can read it.
Json verbatim_json(std::string_view text);
// A measurement for spaced_json(), with six significant digits. Null unless it is finite.
Json rounded_json(double value);

}  // namespace lockstep
