// The attention branch: causal, with grouped heads, over paged keys and values.
#pragma once

#include <optional>

#include "layers/layer.h"

namespace lockstep {

struct SelfAttentionParts {
  Norm norm;
  const Linear* query;
  const Linear* key;
  const Linear* value;
  const Linear* output;
  std::optional<Norm> query_norm;  // for each head
  std::optional<Norm> key_norm;
  float scale;
  KvPlacement placement;
};

class SelfAttention final : public Layer {
 public:
  explicit SelfAttention(const SelfAttentionParts& parts) : parts_(parts) {}

  void run(const StepRows& step, Rows residual) const override;
  [[nodiscard]] size_t scratch_width() const override;

 private:
  SelfAttentionParts parts_;
};

}  // namespace lockstep
