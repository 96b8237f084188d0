// How a safetensors checkpoint says that its matrices are packed as four-bit integers.
#pragma once

#include <optional>

#include "formats/int4_tensor.h"
#include "formats/metadata.h"

namespace lockstep {

struct Int4Scheme {
  enum class Layout { kGptq, kAwq, kCompressedTensors };

  Layout layout;
  Int4Tensor::ZeroPoints zero_points = Int4Tensor::ZeroPoints::kAsStored;
  size_t group = 0;  // inputs with one scale; 0 for all, or where the tensors have to tell
};

// From config.json's `quantization_config`; nothing if there is none. Raises kUnsupported for a
// method, or a setting of one, that Lockstep does not run.
std::optional<Int4Scheme> read_int4_scheme(const Metadata& config);

// From the quantize_config.json of a GPTQ checkpoint whose config.json does not mention it.
Int4Scheme read_gptq_scheme(const Metadata& quantize_config);

}  // namespace lockstep
