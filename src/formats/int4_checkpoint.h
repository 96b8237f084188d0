// Finding the four-bit matrices among a safetensors checkpoint's tensors.
#pragma once

#include "formats/int4_scheme.h"
#include "formats/stored_tensor.h"

namespace lockstep {

// Replaces the tensors that make up each packed matrix by one, named and shaped as the matrix was
// before it was quantised.
void gather_int4_tensors(const Int4Scheme& scheme, TensorMap& tensors);

}  // namespace lockstep
