// Recent answers, kept so that later requests with the same salt can copy drafts from them.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lockstep/types.h"

namespace lockstep {

class EarlierAnswers {
 public:
  using Text = std::shared_ptr<const std::vector<TokenId>>;
  // The oldest answers are forgotten beyond so many tokens.
  static constexpr size_t kMostTokens = 1 << 16;

  void remember(const std::string& salt, std::span<const TokenId> tokens);
  // The latest answer that probably contains the last few of `tokens`; null if there is none.
  [[nodiscard]] Text find(const std::string& salt, std::span<const TokenId> tokens) const;

 private:
  struct Answer {
    std::string salt;
    Text text;
  };

  static size_t size_of(const Answer& answer);

  std::deque<Answer> answers_;
  uint32_t first_id_ = 0;  // of the oldest; the others count on from it
  size_t tokens_ = 0;
  std::vector<uint32_t> ids_;  // by the hash of a salt and a few tokens; a later one overwrites
};

}  // namespace lockstep
