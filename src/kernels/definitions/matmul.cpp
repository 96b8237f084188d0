// Quantising activations, and multiplying them by a panel of weights.
#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/definitions/definitions.h"

namespace lockstep::definitions {
namespace {

// A block with a value that is not finite gets a NaN scale, so the fault reaches the logits.
ActivationBlock quantise_block(const float* x, size_t count) {
  ActivationBlock block{};
  float largest = 0;
  for (size_t i = 0; i < count; ++i) {
    if (!std::isfinite(x[i])) {
      block.scale = std::numeric_limits<float>::quiet_NaN();
      return block;
    }
    largest = std::max(largest, std::abs(x[i]));
  }
  if (largest < kSmallestActivation) return block;

  block.scale = largest / 127;
  const float inverse = 127 / largest;
  for (size_t i = 0; i < count; ++i) {
    const auto quant = static_cast<int>((x[i] * inverse + kRoundingShift) - kRoundingShift);
    block.quants[i] = static_cast<int8_t>(quant);
    block.sum_times_minus_8 -= 8 * quant;
    block.sum_times_minus_128 -= 128 * quant;
    block.half_sums_times_minus_32[i / 16] -= 32 * quant;
  }
  return block;
}

void quantise(const float* x, size_t count, ActivationBlock* blocks) {
  for (size_t first = 0; first < count; first += kBlockValues) {
    *blocks++ = quantise_block(x + first, std::min(kBlockValues, count - first));
  }
}

// For each group of weights with one scale: an exact integer sum, then one fused multiply-add.
template <class Block>
float quantised_dot(const Block* panel, size_t row, const ActivationBlock* x, size_t inputs) {
  float sum = 0;
  for (size_t first = 0; first < inputs; first += Block::kGroupValues) {
    const Block& weights = panel[first / Block::kValues];
    const ActivationBlock& activations = x[first / kBlockValues];
    int dot = 0;
    for (size_t i = first; i < first + Block::kGroupValues; ++i) {
      dot += weights.quant(row, i % Block::kValues) * activations.quants[i % kBlockValues];
    }
    const float scale = weights.scale(row, first % Block::kValues) * activations.scale;
    sum = std::fma(static_cast<float>(dot), scale, sum);
  }
  return sum;
}

// One chain of fused multiply-adds for each kChainInputs; the chains are added in order.
template <class Block>
float float_dot(const Block* panel, size_t row, const float* x, size_t inputs) {
  float sum = 0;
  for (size_t first = 0; first < inputs; first += kChainInputs) {
    float chain = 0;
    for (size_t i = first; i < std::min(inputs, first + kChainInputs); ++i) {
      chain = std::fma(panel[i].weight(row), x[i], chain);
    }
    sum += chain;
  }
  return sum;
}

template <class Block>
void multiply(const std::byte* panel, size_t inputs, const Operand& x, size_t tokens, float* sums) {
  const auto* blocks = reinterpret_cast<const Block*>(panel);
  for (size_t token = 0; token < tokens; ++token) {
    for (size_t row = 0; row < kPanelRows; ++row) {
      if constexpr (Block::kValues == 1) {
        *sums++ = float_dot(blocks, row, x.floats + token * x.float_stride, inputs);
      } else {
        *sums++ = quantised_dot(blocks, row, x.blocks + token * x.block_stride, inputs);
      }
    }
  }
}

}  // namespace

void install_matmul(KernelTable& table) {
  table.quantise = quantise;
  for (size_t type = 0; type < kWeightTypes.size(); ++type) {
    visit_weight_type(static_cast<WeightType>(type),
                      [&]<class Stored, class Panel>(Layouts<Stored, Panel>) {
                        table.multiply[type] = multiply<Panel>;
                      });
  }
}

}  // namespace lockstep::definitions
