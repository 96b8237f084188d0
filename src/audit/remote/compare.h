// How far apart two answers are, as far as their likeliest tokens show.
#pragma once

#include "audit/finding.h"
#include "audit/remote/answer.h"

namespace lockstep::audit {

// Adds nothing unless both rows have alternatives. A token that only one of them lists counts for
// the least that it can have moved.
void compare_rows(const TokenRow& cold, const TokenRow& other, size_t position, Gap& gap);

// Row by row, up to and with the first token that differs.
Gap compare_answers(const Answer& cold, const Answer& other, bool is_sampled = false);

// Adds a parting to that `gap` if the tokens showed none, and yet the texts or calls differ.
void compare_texts(const Answer& cold, const Answer& other, Gap& gap);

}  // namespace lockstep::audit
