// Telling valid UTF-8 from other bytes.
#pragma once

#include <cstddef>
#include <string_view>

namespace lockstep {

// The bytes of the character that `text` starts with; 0 if it does not start with one.
constexpr size_t first_character_bytes(std::string_view text) {
  const auto byte = [&](size_t i) {
    return i < text.size() ? static_cast<unsigned char>(text[i]) : 0xFF;
  };
  const int lead = byte(0);
  if (lead < 0x80) return 1;
  if (lead < 0xC2 || lead > 0xF4) return 0;
  // The second byte's range rules out overlong forms, surrogates and what lies beyond Unicode.
  const int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  if (byte(1) < low || byte(1) > high) return 0;
  const size_t count = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  for (size_t i = 2; i < count; ++i) {
    if ((byte(i) & 0xC0) != 0x80) return 0;
  }
  return count;
}

// The offset of the first byte that is not part of a character, or npos.
constexpr size_t find_invalid_utf8(std::string_view text) {
  size_t offset = 0;
  while (const size_t count = first_character_bytes(text.substr(offset))) offset += count;
  return offset < text.size() ? offset : std::string_view::npos;
}

constexpr bool is_utf8(std::string_view text) {
  return find_invalid_utf8(text) == std::string_view::npos;
}

}  // namespace lockstep
