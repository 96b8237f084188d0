// FP8 in safetensors: what the settings say of it, and finding each tensor's scales.
#pragma once

#include "formats/metadata.h"
#include "formats/stored_tensor.h"

namespace lockstep {

// By config.json's `quantization_config`. Raises kUnsupported for a setting of FP8 that Lockstep
// does not run.
bool calls_for_fp8(const Metadata& config);

// If `config` calls for FP8, each tensor of F8_E4M3 takes in its scales, and gets a type. Other
// tensors are the modules that were left unconverted.
void gather_fp8_tensors(const Metadata& config, TensorMap& tensors);

}  // namespace lockstep
