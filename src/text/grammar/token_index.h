// A vocabulary, arranged so that a grammar can judge all of its tokens at once.
#pragma once

#include <string>
#include <vector>

#include "lockstep/types.h"

namespace lockstep {

// Immutable, so threads may share it.
class TokenIndex {
 public:
  // The bytes that each token adds to a text. No grammar allows a token that adds none.
  explicit TokenIndex(const std::vector<std::string>& token_bytes);

  [[nodiscard]] size_t size() const;
  [[nodiscard]] std::string_view bytes(TokenId token) const;
};

}  // namespace lockstep
