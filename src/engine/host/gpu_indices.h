// Which GPUs --device names.
#pragma once

#include <vector>

#include "lockstep/options.h"

namespace lockstep {

// In the order given, and empty for the CPU. Raises kInvalidArgument if the options name neither.
std::vector<int> gpu_indices(const EngineOptions& options);

}  // namespace lockstep
