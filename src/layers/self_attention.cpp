#include "layers/self_attention.h"

#include "layers/visibility.h"

namespace lockstep {

size_t SelfAttention::scratch_width() const {
  return parts_.query->matrix.outputs + 2 * parts_.key->matrix.outputs;
}

void SelfAttention::run(const StepRows& step, Rows residual) const {
  const size_t query_width = parts_.query->matrix.outputs;
  const size_t key_width = parts_.key->matrix.outputs;
  const Rows queries = step.scratch.columns(0, query_width);
  const Rows keys = step.scratch.columns(query_width, key_width);
  const Rows values = step.scratch.columns(query_width + key_width, key_width);
  for (size_t row = 0; row < residual.count; ++row) {
    step.visible[row] = visible_keys(Position{step.positions[row]});
  }

  step.backend.project(residual, &parts_.norm,
                       {{parts_.query, queries}, {parts_.key, keys}, {parts_.value, values}});
  step.backend.attend({.queries = queries,
                       .keys = keys,
                       .values = values,
                       .query_norm = parts_.query_norm ? &*parts_.query_norm : nullptr,
                       .key_norm = parts_.key_norm ? &*parts_.key_norm : nullptr,
                       .rotations = step.rotations,
                       .scale = parts_.scale,
                       .placement = parts_.placement,
                       .spans = step.spans,
                       .visible = step.visible});
  step.backend.project(queries, nullptr, {{parts_.output, residual, true}});
}

}  // namespace lockstep
