// Parsing JSON within limits. Include <nlohmann/json.hpp> where the values are used.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstddef>
#include <string>
#include <string_view>

namespace lockstep {

using Json = nlohmann::json;
using OrderedJson = nlohmann::ordered_json;  // finding a key takes linear time

inline constexpr size_t kMaxJsonDepth = 64;

// Raises kLimit if `text` nests deeper than kMaxJsonDepth. For callers with a parser of their own.
void check_json_depth(std::string_view text);

// Raises kCorrupt for malformed JSON and kLimit for deep nesting. Callers bound the size.
Json parse_json(std::string_view text);
OrderedJson parse_ordered_json(std::string_view text);

// Without white space. Invalid UTF-8 becomes U+FFFD.
std::string json_text(const OrderedJson& value);

// `text` as a JSON string, in quotes. Invalid UTF-8 becomes U+FFFD.
std::string json_string(std::string_view text);

}  // namespace lockstep
