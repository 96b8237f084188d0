// The feed-forward branch.
#pragma once

#include "layers/layer.h"

namespace lockstep {

class Mlp final : public Layer {
 public:
  Mlp(const Norm& norm, const FeedForward& network) : norm_(norm), network_(network) {}

  void run(const StepRows& step, Rows residual) const override {
    step.backend.feed_forward(residual, norm_, network_);
  }
  [[nodiscard]] bool is_row_wise() const override { return true; }

 private:
  Norm norm_;
  FeedForward network_;
};

}  // namespace lockstep
