// The feed-forward branch as a mixture of experts, perhaps beside one that every token takes.
#pragma once

#include <vector>

#include "layers/layer.h"

namespace lockstep {

struct ExpertsParts {
  Branch branch;
  const Linear* router;
  Routing routing;
  std::vector<Expert> experts;
  std::optional<Expert> shared;
  const Linear* shared_gate = nullptr;  // the shared expert is multiplied by its sigmoid
  // If set, the routed experts work in a narrower space.
  const Linear* into_latent = nullptr;
  const Linear* from_latent = nullptr;
};

class Experts final : public Layer {
 public:
  explicit Experts(ExpertsParts parts) : parts_(std::move(parts)) {}

  void run(const StepRows& step, Rows residual) const override;
  [[nodiscard]] size_t scratch_width() const override;
  [[nodiscard]] bool is_row_wise() const override { return true; }

 private:
  ExpertsParts parts_;
};

}  // namespace lockstep
