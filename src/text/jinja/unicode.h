// Code points in UTF-8, and their properties as Python's strings see them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace lockstep::jinja {

struct CodePoint {
  char32_t value;
  size_t bytes;
};

// The code point that starts at `offset`, and the one that ends there. There must be one.
CodePoint decode_at(std::string_view text, size_t offset);
CodePoint decode_before(std::string_view text, size_t offset);
std::string encode(char32_t code);

size_t count_code_points(std::string_view text);
// The offset `count` code points after `offset`, or the end of `text`.
size_t skip_code_points(std::string_view text, size_t offset, size_t count);

bool is_space(char32_t code);
bool is_line_break(char32_t code);
bool is_printable(char32_t code);
bool is_letter(char32_t code);
bool is_digit(char32_t code);
bool is_upper(char32_t code);
bool is_lower(char32_t code);

// One letter may become several, as when U+00DF becomes "SS".
std::string upper_case(char32_t code);
std::string lower_case(char32_t code);
std::string title_case(char32_t code);

}  // namespace lockstep::jinja
