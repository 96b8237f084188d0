// A residual branch of a model, and what it sees of the step being computed.
#pragma once

#include <span>

#include "kernels/backend.h"

namespace lockstep {

// The rows of one step: all of its spans' tokens, back to back.
struct StepRows {
  Backend& backend;
  std::span<const AttentionSpan> spans;
  std::span<const size_t> positions;
  std::span<KeyRange> visible;  // scratch, one for each row
  Rows rotations;
  Rows scratch;  // as wide as the widest Layer::scratch_width()
};

class Layer {
 public:
  virtual ~Layer() = default;

  // Adds the layer's output to the residual stream.
  virtual void run(const StepRows& step, Rows residual) const = 0;

  [[nodiscard]] virtual size_t scratch_width() const { return 0; }

  // Whether each row's output depends on that row alone. After the last layer that mixes rows,
  // only those that want logits are computed.
  [[nodiscard]] virtual bool is_row_wise() const { return false; }
};

}  // namespace lockstep
