// The gated short convolution of LFM2: C * convolution(B * x).
#pragma once

#include "layers/layer.h"

namespace lockstep {

struct ShortConvolutionParts {
  Branch branch;
  const Linear* input;  // B, C and x
  Convolution convolution;
  const Linear* output;
};

class ShortConvolution final : public Layer {
 public:
  explicit ShortConvolution(const ShortConvolutionParts& parts) : parts_(parts) {}

  void run(const StepRows& step, Rows residual) const override;
  [[nodiscard]] size_t scratch_width() const override;

 private:
  ShortConvolutionParts parts_;
};

}  // namespace lockstep
