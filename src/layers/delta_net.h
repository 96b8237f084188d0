// The Gated DeltaNet branch (arXiv 2412.06464).
#pragma once

#include "layers/layer.h"

namespace lockstep {

struct DeltaNetParts {
  Branch branch;
  const Linear* mixed;  // queries, keys and values, before the convolution
  const Linear* gate;
  const Linear* step;
  const Linear* beta;
  Convolution convolution;
  Norm query_norm;  // these three are for each head
  Norm key_norm;
  Norm output_norm;
  Recurrence recurrence;
  const Linear* output;
  Activation gate_activation = Activation::kSilu;
};

class DeltaNet final : public Layer {
 public:
  explicit DeltaNet(const DeltaNetParts& parts) : parts_(parts) {}

  void run(const StepRows& step, Rows residual) const override;
  [[nodiscard]] size_t scratch_width() const override;

 private:
  DeltaNetParts parts_;
};

}  // namespace lockstep
