// Converting one row of weights between a file's layout and floats.
#pragma once

#include <cstddef>
#include <span>

#include "numerics/weight_type.h"

namespace lockstep {

// The exact values of a row in the file's layout, which need not be aligned.
void decode_row(WeightType type, const std::byte* row, std::span<float> values);

// Rounds to Q8_0 or Q4_0 by the rule of GGUF's own tools, so that both give the same weights. It
// also rounds to BF16, as definitions::round_to_bfloat() does.
void quantise_row(WeightType type, std::span<const float> values, std::byte* row);

}  // namespace lockstep
