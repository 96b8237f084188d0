#include "text/grammar/matching/forced_text.h"

namespace lockstep {

void ForcedText::accept(std::string_view bytes) {
  for (const char byte : bytes) {
    if (states_.is_crowded()) states_.keep_only({&state_, 1});
    state_ = states_.next(state_, static_cast<uint8_t>(byte));
  }
}

std::string ForcedText::peek(size_t most) {
  states_.renew_budget();
  std::string text;
  for (grammar::StateId state = state_; text.size() < most && !states_.is_complete(state);) {
    grammar::StateId only = grammar::kDead;
    char only_byte = 0;
    for (size_t byte = 0; byte < 256; ++byte) {
      const grammar::StateId next = states_.look_ahead(state, static_cast<uint8_t>(byte));
      if (next == grammar::kDead) continue;
      if (next == grammar::kUnknown || only != grammar::kDead) return text;
      only = next;
      only_byte = static_cast<char>(byte);
    }
    if (only == grammar::kDead) break;
    text += only_byte;
    state = only;
  }
  return text;
}

}  // namespace lockstep
