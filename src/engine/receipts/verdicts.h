// Comparing a receipt with what the model writes when it is led along the receipt's tokens.
#pragma once

#include <span>
#include <string>

#include "lockstep/engine.h"
#include "text/tokenizer/tokenizer.h"

namespace lockstep {

// As Receipt::logprobs_hash has it.
std::string hash_of_logprobs(std::span<const float> logprobs);

// The request that the receipt answers, for a job that has its tokens as a claim.
Request request_in(const Receipt& receipt);

// `replayed` ends with the first token that differs from the claim, if one does. `tokenizer` may be
// null.
Verdict compare_with_replay(const Receipt& claimed, const Receipt& replayed,
                            const Tokenizer* tokenizer);

}  // namespace lockstep
