#include "engine/host/memory_needs.h"

#include <algorithm>

#include "backend/cpu/cpu_backend.h"
#include "base/thread_pool.h"
#include "engine/scheduling/scheduler.h"
#include "models/runner.h"

namespace lockstep {

MemoryNeeds memory_needs(const Model& model, size_t tokens, size_t chunk_tokens) {
  const size_t chunk = std::min(chunk_tokens, tokens);
  return {tokens, model.weights->resident_bytes() + model.weights->embedding_bytes(),
          request_state_bytes(model.state, chunk, tokens), scratch_bytes(model, chunk)};
}

size_t scratch_bytes(const Model& model, size_t rows) {
  return Runner::most_activation_bytes(model, rows) +
         most_cpu_scratch_bytes(rows, model.weights->widest_input(), available_cores());
}

size_t longest_that_fits(size_t tokens, FunctionRef<bool(size_t)> fits) {
  size_t fitting = 0;
  for (size_t too_many = tokens + 1; too_many - fitting > 1;) {
    const size_t middle = fitting + (too_many - fitting) / 2;
    (fits(middle) ? fitting : too_many) = middle;
  }
  return fitting;
}

size_t fitting_tokens(const Model& model, size_t tokens, size_t chunk_tokens,
                      size_t available_bytes, const std::optional<GpuPlan>& gpu) {
  if (gpu && model.weights->offloaded_bytes() > available_bytes) return 0;
  return longest_that_fits(tokens, [&](size_t count) {
    const MemoryNeeds needs = memory_needs(model, count, chunk_tokens);
    return gpu ? needs.state <= gpu->state_bytes : needs.total() <= available_bytes;
  });
}

}  // namespace lockstep
