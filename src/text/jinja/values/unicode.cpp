#include "text/jinja/values/unicode.h"

#include <utf8proc.h>

#include <array>

namespace lockstep::jinja {

bool is_space(char32_t code) {
  return code == ' ' || code == '\t' || code == 0x1F || is_line_break(code) ||
         (code >= 0x80 && utf8proc_category(code) == UTF8PROC_CATEGORY_ZS);
}

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 ||
         code == 0x2028 || code == 0x2029;
}

bool is_printable(char32_t code) {
  if (code < 0x80) return code >= ' ' && code != 0x7F;
  const utf8proc_category_t category = utf8proc_category(code);
  // Separators and control characters end utf8proc's list of categories.
  return category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS;
}

bool is_letter(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO;
}

bool is_digit(char32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_ND; }
bool is_word_character(char32_t code) { return is_letter(code) || is_digit(code) || code == '_'; }
bool is_upper(char32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_LU; }
bool is_lower(char32_t code) { return utf8proc_category(code) == UTF8PROC_CATEGORY_LL; }

// utf8proc maps one letter to one. The letters that become several are those that fold to several.
std::string raise_case(char32_t code, bool title) {
  std::array<utf8proc_int32_t, 4> letters{};
  utf8proc_ssize_t count = 0;
  if (is_lower(code)) {
    count =
        utf8proc_decompose_char(code, letters.data(), letters.size(), UTF8PROC_CASEFOLD, nullptr);
  }
  if (count < 2) return to_utf8(title ? utf8proc_totitle(code) : utf8proc_toupper(code));
  std::string result;
  for (utf8proc_ssize_t i = 0; i < count; ++i) {
    result += to_utf8(title && i > 0 ? letters.at(i) : utf8proc_toupper(letters.at(i)));
  }
  return result;
}

std::string lower_case(char32_t code) {
  if (code == 0x130) return "i\u0307";
  return to_utf8(utf8proc_tolower(code));
}

}  // namespace lockstep::jinja
