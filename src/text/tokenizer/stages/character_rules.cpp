#include "text/tokenizer/stages/character_rules.h"

#include <utf8proc.h>

#include <optional>
#include <string>

#include "base/cancellation.h"
#include "text/tokenizer/unicode.h"

namespace lockstep {
namespace {

// Nothing for a character that stays as it is.
using Rewritten = std::optional<std::string>;

Rewritten lowercase_character(char32_t code) {
  constexpr char32_t kDottedCapitalI = 0x130;  // the one capital that becomes two characters
  if (code < 0x80 && (code < 'A' || code > 'Z')) return std::nullopt;
  if (code == kDottedCapitalI) return "i\u0307";
  const auto lower = static_cast<char32_t>(utf8proc_tolower(code));
  return lower == code ? Rewritten() : to_utf8(lower);
}

Rewritten drop_mark(char32_t code) {
  if (code < 0x80) return std::nullopt;
  const utf8proc_category_t category = utf8proc_category(code);
  const bool is_mark = category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME;
  return is_mark ? "" : Rewritten();
}

Rewritten drop_nonspacing_mark(char32_t code) {
  return code >= 0x80 && utf8proc_category(code) == UTF8PROC_CATEGORY_MN ? "" : Rewritten();
}

Rewritten clean_as_bert(char32_t code) {
  if (code >= ' ' && code <= '~') return std::nullopt;
  if (code == '\t' || code == '\n' || code == '\r') return " ";
  const utf8proc_category_t category = utf8proc_category(code);
  if (category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
      category == UTF8PROC_CATEGORY_CO || code == 0xFFFD) {
    return "";
  }
  return is_white_space(code) ? " " : Rewritten();
}

// These are the ranges of `tokenizers`, whose extension E starts 256 characters late.
Rewritten space_ideograph(char32_t code) {
  if (code < 0x3400) return std::nullopt;
  const bool is_ideograph =
      code <= 0x4DBF || (code >= 0x4E00 && code <= 0x9FFF) || (code >= 0xF900 && code <= 0xFAFF) ||
      (code >= 0x20000 && code <= 0x2A6DF) || (code >= 0x2A700 && code <= 0x2B81F) ||
      (code >= 0x2B920 && code <= 0x2CEAF) || (code >= 0x2F800 && code <= 0x2FA1F);
  if (!is_ideograph) return std::nullopt;
  std::string spaced = " ";
  spaced += to_utf8(code);
  spaced += ' ';
  return spaced;
}

Rewritten clean_as_nmt(char32_t code) {
  if (code == '\t' || code == '\n' || code == '\f' || code == '\r' || code == 0x1680 ||
      (code >= 0x200B && code <= 0x200F) || code == 0x2028 || code == 0x2029 || code == 0x2581 ||
      code == 0xFEFF || code == 0xFFFD) {
    return " ";
  }
  const bool is_control = (code > 0 && code < ' ') || code == 0x7F || code == 0x8F || code == 0x9F;
  return is_control ? "" : Rewritten();
}

// Most characters stay, so they are copied a run at a time.
template <Rewritten (*kRewrite)(char32_t)>
void rewrite_characters(std::string_view text, PassageWriter& out) {
  size_t written = 0;
  for (size_t offset = 0; offset < text.size();) {
    const auto [code, bytes] = character_at(text, offset);
    if (const Rewritten rewritten = kRewrite(code)) {
      out.copy({written, offset});
      out.replace({offset, offset + bytes}, *rewritten);
      written = offset + bytes;
    }
    poll_cancellation(offset, bytes);
    offset += bytes;
  }
  out.copy({written, text.size()});
}

}  // namespace

void rewrite(CharacterRule rule, std::string_view text, PassageWriter& out) {
  switch (rule) {
    case CharacterRule::kLowercase:
      return rewrite_characters<lowercase_character>(text, out);
    case CharacterRule::kDropMarks:
      return rewrite_characters<drop_mark>(text, out);
    case CharacterRule::kDropNonspacingMarks:
      return rewrite_characters<drop_nonspacing_mark>(text, out);
    case CharacterRule::kBertCleanup:
      return rewrite_characters<clean_as_bert>(text, out);
    case CharacterRule::kSpaceIdeographs:
      return rewrite_characters<space_ideograph>(text, out);
    case CharacterRule::kNmtCleanup:
      return rewrite_characters<clean_as_nmt>(text, out);
  }
}

}  // namespace lockstep
