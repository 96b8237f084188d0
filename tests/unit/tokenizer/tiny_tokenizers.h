// Small tokenizers, and short ways to call them.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <vector>

#include "support/tokenizer_texts.h"

namespace lockstep {

// A tokenizer.json in which merges can spell the special token "<s>". `stages` are further
// members, each followed by a comma; they take the place of any with the same name.
inline std::string tiny_json(std::string_view stages = "") {
  return "{" + std::string(stages) + R"(
    "added_tokens": [{"id": 0, "content": "<s>", "special": true},
                     {"id": 16, "content": "</s>", "special": true},
                     {"id": 17, "content": "<b>", "special": false, "normalized": false}],
    "decoder": {"type": "Fuse"},
    "model": {"type": "BPE", "byte_fallback": true,
              "vocab": {"<s>": 0, "a": 1, "b": 2, "ab": 3, "aa": 4, "<": 5, "s": 6, ">": 7,
                        "<s": 8, " ": 9, "▁": 10, "▁a": 11, "<0xC3>": 12, "<0xA9>": 13,
                        "Ã": 14, "©": 15},
              "merges": ["a b", ["a", "a"], "< s", "<s >", "▁ a"]}})";
}

inline Tokenizer tiny_tokenizer(std::string_view stages = "", std::string_view config = "") {
  return tokenizer_from_json(tiny_json(stages), config);
}

// The member for a pre-tokenizer that isolates the matches of `expression`, in JSON's escapes.
inline std::string split_stage(std::string_view expression) {
  return fmt::format(
      R"("pre_tokenizer": {{"type": "Split", "behavior": "Isolated",
                            "pattern": {{"Regex": "{}"}}}},)",
      expression);
}

inline std::string repeated(std::string_view text, size_t count) {
  std::string out;
  for (size_t i = 0; i < count; ++i) out += text;
  return out;
}

inline std::vector<TokenId> ids(std::initializer_list<int> values) {
  std::vector<TokenId> tokens;
  for (const int value : values) tokens.push_back(TokenId{value});
  return tokens;
}

// The spellings with a bar after each, as in "ab|a|".
inline std::string spelt(const Tokenizer& tokenizer, const std::vector<TokenId>& tokens) {
  std::string text;
  for (const TokenId token : tokens) text.append(tokenizer.spelling(token)).append("|");
  return text;
}

}  // namespace lockstep
