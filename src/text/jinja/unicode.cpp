#include "text/jinja/unicode.h"

#include <utf8proc.h>

#include <array>

namespace lockstep::jinja {
namespace {

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

utf8proc_category_t category(char32_t code) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(code));
}

// Negative for an invalid sequence.
utf8proc_ssize_t decode(std::string_view text, utf8proc_int32_t& code) {
  return utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                          static_cast<utf8proc_ssize_t>(text.size()), &code);
}

// utf8proc maps one letter to one. The letters that become several are those that fold to several.
std::string raise_case(char32_t code, bool title) {
  std::array<utf8proc_int32_t, 4> letters{};
  utf8proc_ssize_t count = 0;
  const auto letter = static_cast<utf8proc_int32_t>(code);
  if (category(code) == UTF8PROC_CATEGORY_LL) {
    count =
        utf8proc_decompose_char(letter, letters.data(), letters.size(), UTF8PROC_CASEFOLD, nullptr);
  }
  if (count < 2) return encode(title ? utf8proc_totitle(letter) : utf8proc_toupper(letter));
  std::string result;
  for (utf8proc_ssize_t i = 0; i < count; ++i) {
    result += encode(title && i > 0 ? letters.at(i) : utf8proc_toupper(letters.at(i)));
  }
  return result;
}

}  // namespace

CodePoint decode_at(std::string_view text, size_t offset) {
  const auto first = static_cast<unsigned char>(text[offset]);
  if (first < 0x80) return {first, 1};
  utf8proc_int32_t code = 0;
  const utf8proc_ssize_t bytes = decode(text.substr(offset), code);
  if (bytes <= 0) return {0xFFFD, 1};
  return {static_cast<char32_t>(code), static_cast<size_t>(bytes)};
}

CodePoint decode_before(std::string_view text, size_t offset) {
  size_t begin = offset - 1;
  while (begin > 0 && is_continuation(text[begin])) --begin;
  return {decode_at(text, begin).value, offset - begin};
}

std::string encode(char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const utf8proc_ssize_t size =
      utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  return {reinterpret_cast<const char*>(bytes.data()), static_cast<size_t>(size)};
}

size_t count_code_points(std::string_view text) {
  size_t count = 0;
  for (const char byte : text) count += is_continuation(byte) ? 0 : 1;
  return count;
}

size_t skip_code_points(std::string_view text, size_t offset, size_t count) {
  for (; offset < text.size(); ++offset) {
    if (!is_continuation(text[offset]) && count-- == 0) break;
  }
  return offset;
}

bool is_space(char32_t code) {
  return code == ' ' || code == '\t' || code == 0x1F || is_line_break(code) ||
         (code >= 0x80 && category(code) == UTF8PROC_CATEGORY_ZS);
}

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

bool is_printable(char32_t code) {
  if (code < 0x80) return code >= ' ' && code != 0x7F;
  // Separators and control characters end utf8proc's list of categories.
  return category(code) != UTF8PROC_CATEGORY_CN && category(code) < UTF8PROC_CATEGORY_ZS;
}

bool is_letter(char32_t code) {
  return category(code) >= UTF8PROC_CATEGORY_LU && category(code) <= UTF8PROC_CATEGORY_LO;
}

bool is_digit(char32_t code) { return category(code) == UTF8PROC_CATEGORY_ND; }
bool is_upper(char32_t code) { return category(code) == UTF8PROC_CATEGORY_LU; }
bool is_lower(char32_t code) { return category(code) == UTF8PROC_CATEGORY_LL; }

std::string upper_case(char32_t code) { return raise_case(code, false); }
std::string title_case(char32_t code) { return raise_case(code, true); }

std::string lower_case(char32_t code) {
  if (code == 0x130) return "i\u0307";
  return encode(utf8proc_tolower(static_cast<utf8proc_int32_t>(code)));
}

}  // namespace lockstep::jinja
