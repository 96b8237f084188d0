// UTF-8, and the few character classes that tokenizers use outside their patterns.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace lockstep {

inline constexpr std::string_view kReplacementCharacter = "\uFFFD";

struct Character {
  char32_t code;
  size_t bytes;
};

// These take valid UTF-8 and an offset on a character boundary.
Character character_at(std::string_view text, size_t offset);
Character character_before(std::string_view text, size_t offset);

// The end of the white space that starts at `offset`, and the start of that which ends there.
size_t skip_spaces(std::string_view text, size_t offset);
size_t skip_spaces_back(std::string_view text, size_t offset);

std::string to_utf8(char32_t code);

// Takes the front of `bytes` as text, with one U+FFFD for each maximal invalid part. A character
// that further bytes could complete stays in `bytes`.
std::string take_text(std::string& bytes);

// A letter, mark, decimal digit or connector.
bool is_word_character(char32_t code);

}  // namespace lockstep
