// Reading a model's rotary positions from its settings.
#pragma once

#include "models/builder.h"

namespace lockstep {

// Sets the model's rotation for heads of `head_width`, and extends its context if YaRN does.
void read_rotary(ModelBuilder& builder, size_t head_width);

}  // namespace lockstep
