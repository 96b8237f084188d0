// Tokenizers from the texts of their files. `config` is tokenizer_config.json, and may be empty.
#pragma once

#include <string_view>

#include "text/tokenizer/tokenizer.h"
#include "text/tokenizer/tokenizer_parts.h"

namespace lockstep {

inline Tokenizer tokenizer_from_json(std::string_view json, std::string_view config) {
  return Tokenizer(read_json_tokenizer({.tokenizer = json, .config = config}));
}

// `word_list` is BERT's vocab.txt.
inline Tokenizer tokenizer_from_word_list(std::string_view word_list, std::string_view config) {
  return Tokenizer(
      read_json_tokenizer({.tokenizer = word_list, .config = config, .is_word_list = true}));
}

}  // namespace lockstep
