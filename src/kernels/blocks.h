// The layout of each weight type, and of quantised activations.
//
// A weight block holds the same inputs of kRows outputs. With one row it is the block of a file.
// With kPanelRows it is a block of a panel: the same bytes, interleaved so that each SIMD lane
// finds its own output, four inputs at a time.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/half.h"
#include "kernels/numerics.h"
#include "kernels/weight_type.h"

namespace lockstep {

inline constexpr size_t kPanelRows = 64;

// 32 activations of one token: value i is scale * quants[i].
struct ActivationBlock {
  int8_t quants[kBlockValues];
  float scale;
  // Kernels multiply by weights made unsigned. These sums of quants take the zero point out again.
  int32_t sum_times_minus_8;
  int32_t sum_times_minus_128;
  int32_t half_sums_times_minus_32[2];
};

// One member of every row's block, as kWords words of T.
template <class T, size_t kWords, size_t kRows>
struct Interleaved {
  T words[kWords][kRows];

  void set_row(size_t row, const Interleaved<T, kWords, 1>& from) {
    for (size_t word = 0; word < kWords; ++word) words[word][row] = from.words[word][0];
  }
};

using Quad = std::array<uint8_t, 4>;

template <size_t kWords, size_t kRows>
uint8_t byte_at(const Interleaved<Quad, kWords, kRows>& bytes, size_t row, size_t index) {
  return bytes.words[index / 4][row][index % 4];
}

// Every block has kValues inputs. In a quantised one, each kGroupValues of them share a scale, and
// weight i is scale(i) * quant(i), which float32 holds exactly.

template <class T, size_t kRows>
struct FloatBlock {
  static constexpr size_t kValues = 1;

  T values[kRows];

  [[nodiscard]] float weight(size_t row) const { return widen(values[row]); }
  void set_row(size_t row, const FloatBlock<T, 1>& from) { values[row] = from.values[0]; }
};

template <size_t kRows>
struct Q8_0Block {
  static constexpr size_t kValues = 32;
  static constexpr size_t kGroupValues = 32;

  Half scales[kRows];
  Interleaved<Quad, 8, kRows> quants;

  [[nodiscard]] float scale(size_t row, size_t /*i*/) const { return widen(scales[row]); }
  [[nodiscard]] int quant(size_t row, size_t i) const {
    return static_cast<int8_t>(byte_at(quants, row, i));
  }
  void set_row(size_t row, const Q8_0Block<1>& from) {
    scales[row] = from.scales[0];
    quants.set_row(row, from.quants);
  }
};

template <size_t kRows>
struct Q4_0Block {
  static constexpr size_t kValues = 32;
  static constexpr size_t kGroupValues = 32;

  Half scales[kRows];
  Interleaved<Quad, 4, kRows> nibbles;  // byte i has input i below input 16 + i

  [[nodiscard]] float scale(size_t row, size_t /*i*/) const { return widen(scales[row]); }
  [[nodiscard]] int quant(size_t row, size_t i) const {
    return ((byte_at(nibbles, row, i % 16) >> (i / 16 * 4)) & 15) - 8;
  }
  void set_row(size_t row, const Q4_0Block<1>& from) {
    scales[row] = from.scales[0];
    nibbles.set_row(row, from.nibbles);
  }
};

template <size_t kRows>
struct Q6_KBlock {
  static constexpr size_t kValues = 256;
  static constexpr size_t kGroupValues = 16;

  // Each half of the block spreads its 128 inputs over 64 bytes of `low` and 32 of `high`.
  Interleaved<Quad, 32, kRows> low;
  Interleaved<Quad, 16, kRows> high;
  Interleaved<int8_t, 16, kRows> group_scales;
  Half scales[kRows];

  [[nodiscard]] float scale(size_t row, size_t i) const {
    const size_t group = i / kGroupValues;
    return widen(scales[row]) * static_cast<float>(group_scales.words[group][row]);
  }
  [[nodiscard]] int quant(size_t row, size_t i) const {
    const size_t half = i / 128;
    const size_t j = i % 128;
    const int low_bits = (byte_at(low, row, half * 64 + j % 64) >> (j / 64 * 4)) & 15;
    const int high_bits = (byte_at(high, row, half * 32 + j % 32) >> (j / 32 * 2)) & 3;
    return (low_bits | high_bits << 4) - 32;
  }
  void set_row(size_t row, const Q6_KBlock<1>& from) {
    low.set_row(row, from.low);
    high.set_row(row, from.high);
    group_scales.set_row(row, from.group_scales);
    scales[row] = from.scales[0];
  }
};

// Names a weight type's two layouts, for `visit_weight_type`.
template <class StoredBlock, class PanelBlock>
struct Layouts {
  using Stored = StoredBlock;
  using Panel = PanelBlock;
  static_assert(sizeof(Panel) == kPanelRows * sizeof(Stored));
};

template <class T>
using FloatLayouts = Layouts<FloatBlock<T, 1>, FloatBlock<T, kPanelRows>>;
template <template <size_t> class Block>
using QuantisedLayouts = Layouts<Block<1>, Block<kPanelRows>>;

template <class Visitor>
void visit_weight_type(WeightType type, const Visitor& visit) {
  switch (type) {
    case WeightType::kF32:
      return visit(FloatLayouts<float>());
    case WeightType::kF16:
      return visit(FloatLayouts<Half>());
    case WeightType::kBF16:
      return visit(FloatLayouts<BFloat>());
    case WeightType::kQ8_0:
      return visit(QuantisedLayouts<Q8_0Block>());
    case WeightType::kQ4_0:
      return visit(QuantisedLayouts<Q4_0Block>());
    case WeightType::kQ6_K:
      return visit(QuantisedLayouts<Q6_KBlock>());
  }
}

}  // namespace lockstep
