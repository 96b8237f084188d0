#include "layers/ngram_embedding.h"

namespace lockstep {

size_t NgramEmbedding::scratch_width() const {
  return 2 * parts_.recall.taps + parts_.key->matrix.inputs + 3 * parts_.key->matrix.outputs;
}

void NgramEmbedding::run(const StepRows& step, Rows residual) const {
  Backend& backend = step.backend;
  Columns scratch(step.scratch);
  const Rows embedding = scratch.take(parts_.key->matrix.inputs);
  const Rows gated = scratch.take(residual.width);
  const Rows normed = scratch.take(residual.width);
  const Rows convolved = scratch.take(residual.width);
  const Rows tokens = scratch.take(parts_.recall.taps);
  const Rows recent = scratch.take(parts_.recall.taps);
  const auto norm_streams = [&](Rows input, const Norm& norm, Rows output) {
    backend.normalise(input, norm, step.branch.width, Backend::GroupWeights::kOwn, output);
  };

  Backend::fill_tokens(step.tokens, tokens);
  backend.convolve(parts_.recall, step.spans, tokens, recent);
  backend.look_up(parts_.table, recent, embedding);
  backend.project(embedding, nullptr, {{parts_.key, gated}, {parts_.value, step.branch}});
  norm_streams(gated, parts_.key_norm, gated);
  norm_streams(residual, parts_.query_norm, normed);
  backend.gate_by_match(gated, normed, step.branch);
  norm_streams(gated, parts_.convolution_norm, normed);
  backend.convolve(parts_.convolution, step.spans, normed, convolved);
  backend.blend(gated, 1, convolved, 1);
  backend.blend(residual, 1, gated, 1);
}

}  // namespace lockstep
