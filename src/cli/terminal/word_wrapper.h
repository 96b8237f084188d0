// Breaking an answer's lines between words as it streams, for a terminal of a given width.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace lockstep::cli {

// It only ever puts a line break in place of spaces, or beside a wide character, since Chinese and
// Japanese have no spaces. Markdown's code blocks and tables pass unchanged, and a word that is
// longer than a line stays whole, so that both can be copied.
class WordWrapper {
 public:
  // Returns what can be shown now; an unfinished word waits for its end. `text` is whole UTF-8.
  // `columns` may change between calls, as when a window is resized.
  std::string push(std::string_view text, size_t columns);
  // Returns what was waiting, and starts afresh.
  std::string finish();

 private:
  void add(char32_t code, std::string_view bytes);
  [[nodiscard]] bool is_verbatim() const;
  void place_word();
  void end_line();

  size_t columns_ = 0;
  size_t column_ = 0;  // of the cursor, from 0
  std::string ready_;
  std::string line_;   // all of the text's current line so far
  std::string fence_;  // that opened the current code block, if there is one
  std::string spaces_;
  std::string word_;  // which follows `spaces_`; neither has been shown
  size_t word_columns_ = 0;
  bool is_in_long_word_ = false;  // whose start has been shown
  char32_t previous_ = 0;
};

}  // namespace lockstep::cli
