// Adds to each residual stream what a table holds for the last few tokens, as far as that matches
// it.
#pragma once

#include "layers/layer.h"

namespace lockstep {

struct NgramEmbeddingParts {
  NgramTable table;
  // Channel i gives the token i places back. Held as a convolution's inputs, the last tokens are
  // snapshotted and replayed like any other state.
  Convolution recall;
  const Linear* key;
  const Linear* value;
  Norm key_norm;  // these three are for each stream
  Norm query_norm;
  Norm convolution_norm;
  Convolution convolution;
};

class NgramEmbedding final : public Layer {
 public:
  explicit NgramEmbedding(NgramEmbeddingParts parts) : parts_(std::move(parts)) {}

  void run(const StepRows& step, Rows residual) const override;
  [[nodiscard]] size_t scratch_width() const override;

 private:
  NgramEmbeddingParts parts_;
};

}  // namespace lockstep
