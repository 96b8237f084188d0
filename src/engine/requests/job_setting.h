// What all of an engine's jobs have in common.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "backend/cpu/kernel_table.h"
#include "base/lazy.h"
#include "text/grammar/matching/token_index.h"
#include "text/tokenizer/tokenizer.h"

namespace lockstep {

class JobSetting {
 public:
  KernelTable kernels{};
  const Tokenizer* tokenizer = nullptr;  // null if the model has none
  std::vector<TokenId> end_tokens;
  size_t vocabulary = 0;
  size_t context_tokens = 0;

  [[nodiscard]] bool is_end(TokenId token) const {
    return std::find(end_tokens.begin(), end_tokens.end(), token) != end_tokens.end();
  }

  [[nodiscard]] std::shared_ptr<JobSetting> with_end_tokens(std::vector<TokenId> tokens) const;

  // These two need a tokenizer.

  // Special tokens add no text, apart from the tags of reasoning and calls in a reply with a
  // format.
  [[nodiscard]] bool is_shown(TokenId token, bool has_format) const;
  // An index of the text that each token adds to a reply with a format.
  [[nodiscard]] const TokenIndex& token_index() const;

 private:
  Lazy<TokenIndex> token_index_;
};

}  // namespace lockstep
