#include "cli/terminal/word_wrapper.h"

#include <utf8proc.h>

#include <algorithm>
#include <utility>

#include "base/encoding/utf8.h"

namespace lockstep::cli {
namespace {

constexpr size_t kTabColumns = 8;

size_t columns_of(char32_t code) {
  // This selector turns the narrow symbol before it into a wide emoji.
  constexpr char32_t kEmojiSelector = 0xFE0F;
  return code == kEmojiSelector ? 1 : utf8proc_charwidth(static_cast<utf8proc_int32_t>(code));
}

bool may_break_between(char32_t before, char32_t after) {
  if (columns_of(before) < 2 && columns_of(after) < 2) return false;
  const auto left = static_cast<utf8proc_int32_t>(before);
  const auto right = static_cast<utf8proc_int32_t>(after);
  constexpr char32_t kJoiner = 0x200D;
  if (before == kJoiner || !utf8proc_grapheme_break(left, right)) return false;
  // Punctuation stays on the line of the words that it opens or closes.
  const utf8proc_category_t next = utf8proc_category(right);
  return utf8proc_category(left) != UTF8PROC_CATEGORY_PS && next != UTF8PROC_CATEGORY_PE &&
         next != UTF8PROC_CATEGORY_PO && next != UTF8PROC_CATEGORY_PF;
}

std::string_view without_leading(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.size(), text.find_first_not_of(characters)));
}

// The run of backticks or tildes with which `line` opens a code block, or nothing. The block may
// be in a list or a quotation.
std::string_view opening_fence(std::string_view line) {
  line = without_leading(line, " \t>-*+.0123456789");
  if (!line.starts_with("```") && !line.starts_with("~~~")) return {};
  const std::string_view rest = without_leading(line, line.substr(0, 1));
  if (line[0] == '`' && rest.find('`') != rest.npos) return {};  // code within a line
  return line.substr(0, line.size() - rest.size());
}

bool closes_fence(std::string_view line, std::string_view fence) {
  line = without_leading(line, " \t>");
  return line.starts_with(fence) &&
         without_leading(without_leading(line, fence.substr(0, 1)), " \t").empty();
}

}  // namespace

std::string WordWrapper::push(std::string_view text, size_t columns) {
  columns_ = std::max<size_t>(columns, 1);
  for (size_t offset = 0; offset < text.size();) {
    const auto [code, bytes] = decode_at(text, offset);
    add(code, text.substr(offset, bytes));
    previous_ = code;
    offset += bytes;
  }
  return std::exchange(ready_, {});
}

std::string WordWrapper::finish() {
  end_line();
  return std::exchange(*this, {}).ready_;
}

void WordWrapper::add(char32_t code, std::string_view bytes) {
  if (code == '\n') {
    end_line();
    ready_ += '\n';
    return;
  }
  line_ += bytes;
  if (is_verbatim()) {
    ready_.append(std::exchange(spaces_, {})).append(bytes);
    return;
  }
  const bool is_space = code == ' ' || code == '\t';
  if (is_space || may_break_between(previous_, code)) {
    if (!word_.empty()) place_word();
    is_in_long_word_ = false;
  }
  (is_space ? spaces_ : word_) += bytes;
  if (is_space) return;
  word_columns_ += columns_of(code);
  if (is_in_long_word_ || word_columns_ > columns_) {
    place_word();
    is_in_long_word_ = true;
  }
}

// A line's first characters settle this, so no word is waiting when it becomes true.
bool WordWrapper::is_verbatim() const {
  const std::string_view text = without_leading(line_, " ");
  return !fence_.empty() || line_.starts_with("    ") || text.starts_with('\t') ||
         text.starts_with('|');
}

void WordWrapper::place_word() {
  size_t start = column_;
  for (const char space : spaces_) start += space == '\t' ? kTabColumns - start % kTabColumns : 1;
  if (is_in_long_word_ || column_ == 0 || start + word_columns_ <= columns_) {
    ready_ += spaces_;
  } else if (!word_.empty()) {
    ready_ += '\n';
    start = 0;
  }
  ready_ += word_;
  // The terminal itself breaks a word that is longer than a line.
  column_ = start + word_columns_;
  if (column_ > columns_) column_ = (column_ - 1) % columns_ + 1;
  spaces_.clear();
  word_.clear();
  word_columns_ = 0;
}

void WordWrapper::end_line() {
  if (!word_.empty() || !spaces_.empty()) place_word();
  if (fence_.empty()) {
    fence_ = opening_fence(line_);
  } else if (closes_fence(line_, fence_)) {
    fence_.clear();
  }
  line_.clear();
  column_ = 0;
  is_in_long_word_ = false;
}

}  // namespace lockstep::cli
