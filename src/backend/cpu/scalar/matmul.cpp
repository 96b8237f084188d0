// Quantising activations, and multiplying them by a panel of weights.
#include <algorithm>
#include <cmath>

#include "backend/cpu/scalar/scalar.h"

namespace lockstep::scalar {
namespace {

void quantise(const float* x, size_t count, ActivationBlock* blocks, size_t stride) {
  for (size_t first = 0; first < count; first += kBlockValues, blocks += stride) {
    *blocks = definitions::quantise_block(x + first, std::min(kBlockValues, count - first));
  }
}

// For each group of weights: an exact integer sum, then one fused multiply-add for their scale, and
// one for their minimum.
template <class Block>
float block_dot(const Block* panel, size_t row, const Operand& x, size_t token, size_t inputs) {
  float sum = 0;
  for (size_t first = 0; first < inputs; first += Block::kGroupValues) {
    const Block& weights = panel[first / Block::kValues];
    const size_t at = first % Block::kValues;
    const ActivationBlock& activations = x.blocks[first / kBlockValues * x.block_stride + token];
    const int8_t* quants = activations.quants + first % kBlockValues;
    int dot = 0;
    int total = 0;
    for (size_t i = 0; i < Block::kGroupValues; ++i) {
      dot += weights.quant(row, at + i) * quants[i];
      total += quants[i];
    }
    sum = std::fma(static_cast<float>(dot), weights.scale(row, at) * activations.scale, sum);
    if constexpr (HasMinimum<Block>) {
      sum = std::fma(weights.minimum(row, at), activations.scale * static_cast<float>(total), sum);
    }
  }
  return sum;
}

// One chain of fused multiply-adds for each kChainInputs; the chains are added in order. Quantised
// weights take part with their exact values.
template <class Block, bool kRoundsInputs = false>
float float_dot(const Block* panel, size_t row, const Operand& x, size_t token, size_t inputs) {
  float sum = 0;
  for (size_t first = 0; first < inputs; first += kChainInputs) {
    float chain = 0;
    for (size_t i = first; i < std::min(inputs, first + kChainInputs); ++i) {
      const float weight = weight_of(panel[i / Block::kValues], row, i % Block::kValues);
      const float input = x.floats[token * x.float_stride + i];
      chain = std::fma(weight, kRoundsInputs ? definitions::round_to_bfloat(input) : input, chain);
    }
    sum += chain;
  }
  return sum;
}

template <class Block, auto kDot>
void multiply(Panels panels, size_t inputs, const Operand& x, size_t tokens, float* sums) {
  for (size_t panel = 0; panel < panels.count; ++panel) {
    for (size_t token = 0; token < tokens; ++token) {
      for (size_t row = 0; row < kPanelRows; ++row) {
        *sums++ = kDot(reinterpret_cast<const Block*>(panels[panel]), row, x, token, inputs);
      }
    }
  }
}

}  // namespace

void install_matmul(KernelTable& table) {
  table.quantise = quantise;
  using BFloats = FloatBlock<BFloat, kPanelRows>;
  table.multiply_bfloats = multiply<BFloats, float_dot<BFloats, true>>;
  for_each_weight_type([&]<class Stored, class Panel>(size_t type, Layouts<Stored, Panel>) {
    table.multiply_floats[type] = multiply<Panel, float_dot<Panel>>;
    if constexpr (IsQuantised<Panel>)
      table.multiply_blocks[type] = multiply<Panel, block_dot<Panel>>;
  });
}

}  // namespace lockstep::scalar
