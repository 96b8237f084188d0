// Completion in the middle: the tokens that mark the parts of such a prompt, and its layout.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "text/tokenizer/tokenizer.h"

namespace lockstep {

struct FillTokens {
  std::optional<TokenId> prefix, suffix, middle, padding, repository, file;

  [[nodiscard]] bool can_fill() const { return prefix && suffix && middle; }
  // A model that writes any of them has finished the middle.
  [[nodiscard]] std::vector<TokenId> all() const;
};

// Those that a GGUF file's `settings` name, and otherwise those with a usual spelling.
FillTokens find_fill_tokens(const Tokenizer& tokenizer, const Metadata& settings);

struct OtherFile {
  std::string name;
  std::string text;
};

// All the texts stay text, even where they spell a token. `fill` must be able to fill.
std::vector<TokenId> fill_prompt(const Tokenizer& tokenizer, const FillTokens& fill,
                                 std::string_view prefix, std::string_view suffix,
                                 std::span<const OtherFile> others, const TokenLimit& limit);

}  // namespace lockstep
