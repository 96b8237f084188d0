#include "text/tokenizer/unicode.h"

#include <utf8proc.h>

#include <array>
#include <bit>
#include <cstdint>

namespace lockstep {
namespace {

bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

// Unicode's White_Space property.
bool is_space(char32_t code) {
  if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
  return code == 0x85 || code == 0xA0 || code == 0x1680 || (code >= 0x2000 && code <= 0x200A) ||
         code == 0x2028 || code == 0x2029 || code == 0x202F || code == 0x205F || code == 0x3000;
}

struct Sequence {
  size_t bytes;  // of a character, or of as much as could begin one; at least 1
  bool is_whole;
  bool is_cut;  // by the end of the input
};

inline Sequence sequence_at(std::string_view bytes, size_t offset) {
  const auto lead = static_cast<uint8_t>(bytes[offset]);
  if (lead < 0x80) return {1, true, false};
  if (lead < 0xC2 || lead > 0xF4) return {1, false, false};
  // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
  uint8_t lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  uint8_t highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  const size_t length = std::countl_one(lead);
  for (size_t i = 1; i < length; ++i) {
    if (offset + i == bytes.size()) return {i, false, true};
    const auto byte = static_cast<uint8_t>(bytes[offset + i]);
    if (byte < lowest || byte > highest) return {i, false, false};
    lowest = 0x80;
    highest = 0xBF;
  }
  return {length, true, false};
}

}  // namespace

Character character_at(std::string_view text, size_t offset) {
  const auto lead = static_cast<uint8_t>(text[offset]);
  if (lead < 0x80) return {lead, 1};
  const size_t length = std::countl_one(lead);
  char32_t code = lead & (0x7F >> length);
  for (size_t i = 1; i < length; ++i) code = code << 6 | (text[offset + i] & 0x3F);
  return {code, length};
}

Character character_before(std::string_view text, size_t offset) {
  --offset;
  while (is_continuation(text[offset])) --offset;
  return character_at(text, offset);
}

size_t skip_spaces(std::string_view text, size_t offset) {
  while (offset < text.size()) {
    const Character next = character_at(text, offset);
    if (!is_space(next.code)) break;
    offset += next.bytes;
  }
  return offset;
}

size_t skip_spaces_back(std::string_view text, size_t offset) {
  while (offset > 0) {
    const Character previous = character_before(text, offset);
    if (!is_space(previous.code)) break;
    offset -= previous.bytes;
  }
  return offset;
}

std::string to_utf8(char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto length = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  return {bytes.begin(), bytes.begin() + length};
}

std::string take_text(std::string& bytes) {
  std::string text;
  size_t offset = 0;
  while (offset < bytes.size()) {
    const Sequence next = sequence_at(bytes, offset);
    if (next.is_cut) break;
    text += next.is_whole ? std::string_view(&bytes[offset], next.bytes) : kReplacementCharacter;
    offset += next.bytes;
  }
  bytes.erase(0, offset);
  return text;
}

bool is_word_character(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  const bool is_joiner = code == 0x200C || code == 0x200D;
  // Symbols by category, but alphabetic.
  const bool is_enclosed_letter =
      (code >= 0x24B6 && code <= 0x24E9) || (code >= 0x1F130 && code <= 0x1F149) ||
      (code >= 0x1F150 && code <= 0x1F169) || (code >= 0x1F170 && code <= 0x1F189);
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC || is_joiner || is_enclosed_letter;
}

}  // namespace lockstep
