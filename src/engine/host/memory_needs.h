// The memory that a model needs for one sequence, and whether this machine has it.
#pragma once

#include <cstddef>
#include <optional>

#include "base/function_ref.h"
#include "engine/host/gpu_plan.h"
#include "models/model.h"

namespace lockstep {

// What one sequence of `tokens` needs, with no cache beyond it.
struct MemoryNeeds {
  size_t tokens;
  size_t weights;  // without the sparse tables, which stay in their files
  size_t state;
  size_t scratch;

  [[nodiscard]] size_t total() const { return weights + state + scratch; }
};

MemoryNeeds memory_needs(const Model& model, size_t tokens, size_t chunk_tokens);

// For steps of up to so many rows.
size_t scratch_bytes(const Model& model, size_t rows);

// The largest count from 1 to `tokens` that `fits`; 0 if none does.
size_t longest_that_fits(size_t tokens, FunctionRef<bool(size_t)> fits);

// The longest sequence, of up to `tokens`, that fits beside the weights; 0 if none does. With a
// GPU's plan, `available_bytes` need hold only the weights that it leaves to the host.
size_t fitting_tokens(const Model& model, size_t tokens, size_t chunk_tokens,
                      size_t available_bytes, const std::optional<GpuPlan>& gpu);

}  // namespace lockstep
