// Finding the tokens that may follow one state of a grammar.
#pragma once

#include <cstdint>
#include <vector>

#include "text/grammar/parse_states.h"
#include "text/grammar/token_index.h"

namespace lockstep::grammar {

// Replaces `mask` with a bit for each token.
void find_token_mask(ParseStates& states, StateId state, const TokenIndex& tokens,
                     std::vector<uint64_t>& mask);

}  // namespace lockstep::grammar
