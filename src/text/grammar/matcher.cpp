#include "text/grammar/matcher.h"

#include <algorithm>
#include <array>

#include "text/grammar/parse_states.h"
#include "text/grammar/token_mask.h"

namespace lockstep {

struct GrammarMatcher::Progress {
  struct Mask {
    grammar::StateId state = grammar::kDead;  // while it is unused
    uint64_t last_use = 0;
    std::vector<uint64_t> words;
  };

  Progress(std::shared_ptr<const Grammar> rules, const TokenIndex& index)
      : tokens(index), states(std::move(rules)), state(states.start()) {}

  // Renumbers `state` and `other` if it forgets any states.
  void make_room(grammar::StateId& other) {
    states.renew_steps();
    if (!states.is_crowded()) return;
    std::array kept = {state, other};
    states.keep_only(kept);
    state = kept[0];
    other = kept[1];
    for (Mask& mask : masks) mask.state = grammar::kDead;
  }

  const TokenIndex& tokens;
  grammar::ParseStates states;
  grammar::StateId state;
  std::array<Mask, 64> masks;
  uint64_t uses = 0;
};

GrammarMatcher::GrammarMatcher(std::shared_ptr<const Grammar> grammar, const TokenIndex& tokens)
    : progress_(std::make_unique<Progress>(std::move(grammar), tokens)) {}

GrammarMatcher::GrammarMatcher(GrammarMatcher&&) noexcept = default;
GrammarMatcher& GrammarMatcher::operator=(GrammarMatcher&&) noexcept = default;
GrammarMatcher::~GrammarMatcher() = default;

std::span<const uint64_t> GrammarMatcher::allowed() {
  Progress& progress = *progress_;
  auto mask = std::ranges::find(progress.masks, progress.state, &Progress::Mask::state);
  if (mask == progress.masks.end()) {
    progress.make_room(progress.state);
    mask = std::ranges::min_element(progress.masks, {}, &Progress::Mask::last_use);
    mask->state = grammar::kDead;  // in case the search raises
    find_token_mask(progress.states, progress.state, progress.tokens, mask->words);
    mask->state = progress.state;
  }
  mask->last_use = ++progress.uses;
  return mask->words;
}

bool GrammarMatcher::accept(std::string_view bytes) {
  grammar::StateId state = progress_->state;
  for (const char byte : bytes) {
    progress_->make_room(state);
    state = progress_->states.next(state, static_cast<uint8_t>(byte));
    if (state == grammar::kDead) return false;
  }
  progress_->state = state;
  return true;
}

bool GrammarMatcher::is_complete() const { return progress_->states.is_complete(progress_->state); }

bool GrammarMatcher::can_continue() const {
  return progress_->states.can_continue(progress_->state);
}

}  // namespace lockstep
