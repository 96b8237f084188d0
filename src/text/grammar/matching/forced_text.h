// The text that a grammar leaves no choice about, for drafts.
#pragma once

#include <string>
#include <string_view>

#include "text/grammar/matching/parse_states.h"

namespace lockstep {

// It has states of its own. Those that a matcher has made can affect its masks, and drafts must
// not.
class ForcedText {
 public:
  explicit ForcedText(std::shared_ptr<const Grammar> grammar)
      : states_(std::move(grammar)), state_(states_.start()) {}

  // The grammar must allow `bytes`.
  void accept(std::string_view bytes);
  // At most `most` bytes that every continuation starts with.
  std::string peek(size_t most);

 private:
  grammar::ParseStates states_;
  grammar::StateId state_;
};

}  // namespace lockstep
