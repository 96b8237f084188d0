// Comparing a receipt with what the model writes when it is led along the receipt's tokens.
#pragma once

#include <span>
#include <string>

#include "engine/requests/job_setting.h"
#include "lockstep/engine.h"

namespace lockstep {

// As Receipt::logprobs_hash has it.
std::string hash_of_logprobs(std::span<const float> logprobs);

// The request that the receipt answers, for a job that has its tokens as a claim.
Request request_in(const Receipt& receipt);

// `replayed` ends with the first token that differs from the claim, if one does. `own` is the
// checker's, with the model's own end tokens.
Verdict compare_with_replay(const Receipt& claimed, const Receipt& replayed, const JobSetting& own);

}  // namespace lockstep
