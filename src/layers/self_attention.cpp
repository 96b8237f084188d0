#include "layers/self_attention.h"

#include "layers/visibility.h"

namespace lockstep {

void SelfAttentionParts::attend(const StepRows& step, Rows queries, Rows keys, Rows values) const {
  step.backend.attend({.queries = queries,
                       .keys = keys,
                       .values = values,
                       .query_norm = query_norm ? &*query_norm : nullptr,
                       .key_norm = key_norm ? &*key_norm : nullptr,
                       .rotations = step.rotations.columns(rotary.first, rotary.width),
                       .scale = scale,
                       .placement = placement,
                       .spans = step.spans,
                       .visible = step.visible});
}

void SelfAttentionParts::store(const StepRows& step, Rows input, const Norm* norm) const {
  Columns scratch(step.scratch);
  const Rows keys = scratch.take(key);
  const Rows values = scratch.take(value);
  step.backend.project(input, norm, {{key, keys}, {value, values}});
  attend(step, scratch.take(size_t{0}), keys, values);
}

size_t SelfAttention::scratch_width() const {
  return (parts_.gate != nullptr ? 2 : 1) * parts_.query->matrix.outputs +
         2 * parts_.key->matrix.outputs;
}

void SelfAttention::run(const StepRows& step, Rows residual) const {
  Backend& backend = step.backend;
  Columns scratch(step.scratch);
  const Projection query = {parts_.query, scratch.take(parts_.query)};
  const Projection key = {parts_.key, scratch.take(parts_.key)};
  const Projection value = {parts_.value, scratch.take(parts_.value)};
  const Projection gate = {parts_.gate,
                           parts_.gate != nullptr ? scratch.take(parts_.gate) : Rows()};
  const Norm& norm = parts_.branch.norm;
  if (parts_.input_share) {
    backend.normalise(residual, norm, residual.width, Backend::GroupWeights::kOwn, step.branch);
    backend.project(step.branch, nullptr, {query, key, gate});
    backend.blend(step.branch, *parts_.input_share, step.embeddings, 1 - *parts_.input_share);
    backend.project(step.branch, nullptr, {value});
  } else {
    backend.project(residual, &norm, {query, key, value, gate});
  }

  for (size_t row = 0; row < residual.count; ++row) {
    step.visible[row] = visible_keys(Position{step.positions[row]}, parts_.window);
  }
  parts_.attend(step, query.output, key.output, value.output);
  if (parts_.gate != nullptr) backend.gate(query.output, gate.output, Activation::kSigmoid);
  parts_.branch.join_from(step, query.output, parts_.output, residual);
}

}  // namespace lockstep
