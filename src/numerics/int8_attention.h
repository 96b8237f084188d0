// The definitions of the steps that are particular to attention in integers, `--kv int8`. The whole
// operation is in backend/reference/int8_attention.cpp.
#pragma once

#include <bit>

#include "numerics/kv_tile.h"

namespace lockstep {

// Softmax weights are rounded to integers up to this. Seven bits suit signed dot products, and let
// AVX2 add two products in 16 bits.
inline constexpr float kLargestLevel = 127;
// A score further than this below its segment's largest has no weight.
inline constexpr float kScoreReach = 30;
// A larger query is a fault. Since keys are clamped, every other query's scores are finite.
inline constexpr float kLargestQuery = 0x1p64f;
// 2^r for r from -1/2 to 1/2, from the third power down. Its relative error is 0.0001.
inline constexpr std::array<float, 4> kPowerOfTwoSeries = {0x1.c2a222p-5f, 0x1.f00c54p-3f,
                                                           0x1.62f5fap-1f, 1.0f};

namespace definitions {

// A head is rotated before it is rounded, so that a few large channels do not set its scale alone.
// The rotation is a Hadamard transform of the head's first elements, and then one of its last, each
// over the largest power of two that fits. They overlap unless the head has two parts.
LOCKSTEP_PORTABLE size_t rotation_count(const KvLayout& layout) {
  return (layout.head_width & (layout.head_width - 1)) == 0 ? 1 : 2;
}
LOCKSTEP_PORTABLE HeadPart rotation_range(const KvLayout& layout, size_t index) {
  size_t size = 1;
  while (2 * size <= layout.head_width) size *= 2;
  if (index == 1) return {layout.head_width - size, size};
  return {0, layout.split > 0 ? layout.split : size};
}

// Each transform's inputs get fixed signs that look random. Without them, the second transform
// would gather again what the first has spread.
constexpr float rotation_sign(size_t i) {
  uint32_t hash = static_cast<uint32_t>(i + 1) * 0x9E3779B1u;
  hash = (hash ^ hash >> 15) * 0x85EBCA6Bu;
  return hash >> 31 != 0 ? -1.0f : 1.0f;
}
LOCKSTEP_PORTABLE float rotation_gain(size_t size) {
  return 1.0f / std::sqrt(static_cast<float>(size));
}

// How one part of a head is rounded, given its largest magnitude: x is about scale * quant(x).
struct HeadRounding {
  LOCKSTEP_PORTABLE explicit HeadRounding(float largest)
      : scale(largest < kSmallestActivation ? 0 : largest / 127),
        inverse(largest < kSmallestActivation ? 0 : 127 / largest) {}

  [[nodiscard]] LOCKSTEP_PORTABLE int8_t quant(float x) const {
    return static_cast<int8_t>(std::bit_cast<uint32_t>(std::fma(x, inverse, kRoundingShift)));
  }

  float scale;
  float inverse;
};

// Returns the scale. It is NaN, with quants of zero, if a value is NaN or above kLargestQuery.
inline float round_head_part(const float* x, size_t count, int8_t* quants) {
  std::fill_n(quants, count, 0);
  float largest = 0;
  for (size_t i = 0; i < count; ++i) {
    if (!(std::abs(x[i]) <= kLargestQuery)) return kNotANumber;
    largest = std::max(largest, std::abs(x[i]));
  }
  const HeadRounding rounding(largest);
  for (size_t i = 0; i < count; ++i) quants[i] = rounding.quant(x[i]);
  return rounding.scale;
}

// Adds one part's exact dot product to a score, which starts from zero.
LOCKSTEP_PORTABLE float add_to_score(float score, int dot, float key_scale, float query_scale) {
  return std::fma(static_cast<float>(dot) * key_scale, query_scale, score);
}

// About exp(score - largest). The weights are rounded to seven bits, so a short series will do.
LOCKSTEP_PORTABLE float coarse_weight(float score, float largest) {
  const float distance = score - largest;
  if (!(distance >= -kScoreReach)) return 0;
  const float shifted = std::fma(distance, kLog2E, kRoundingShift);
  const float r = std::fma(distance, kLog2E, kRoundingShift - shifted);
  constexpr auto kTerms = kPowerOfTwoSeries;  // a GPU cannot read the host's copy
  float series = kTerms[0];
  for (size_t i = 1; i < kTerms.size(); ++i) series = std::fma(series, r, kTerms[i]);
  return std::bit_cast<float>(std::bit_cast<uint32_t>(series) +
                              (std::bit_cast<uint32_t>(shifted) << 23));
}

// How a segment's products of weight and value scale are rounded, given the largest of them.
struct WeightRounding {
  LOCKSTEP_PORTABLE explicit WeightRounding(float largest)
      : scale(largest / kLargestLevel), inverse(largest == 0 ? 0 : kLargestLevel / largest) {}

  [[nodiscard]] LOCKSTEP_PORTABLE int level(float product) const {
    return std::bit_cast<int>(std::fma(product, inverse, kRoundingShift)) & 0xFF;
  }

  float scale;
  float inverse;
};

}  // namespace definitions
}  // namespace lockstep
