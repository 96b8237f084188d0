// The Mamba-2 branch (arXiv 2405.21060). Its x, B and C are a recurrence's values, keys and
// queries.
#pragma once

#include "layers/layer.h"

namespace lockstep {

struct MambaParts {
  Branch branch;
  const Linear* input;  // the gate, then x, B and C before the convolution, then the steps
  Convolution convolution;
  Recurrence recurrence;
  Norm output_norm;  // for each group of heads
  const Linear* output;
};

class Mamba final : public Layer {
 public:
  explicit Mamba(const MambaParts& parts) : parts_(parts) {}

  void run(const StepRows& step, Rows residual) const override;
  [[nodiscard]] size_t scratch_width() const override;

 private:
  MambaParts parts_;
};

}  // namespace lockstep
