#include "numerics/weight_rows.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "numerics/definitions.h"

namespace lockstep {
namespace {

using BlockValues = std::array<float, kBlockValues>;

// The first value of the largest magnitude; NaN if any is not finite.
float extreme_of(const BlockValues& values) {
  int32_t largest = 0;  // a magnitude's bits are in its order, with infinity and NaN on top
  for (const float value : values) {
    largest = std::max(largest, std::bit_cast<int32_t>(value) & INT32_MAX);
  }
  const auto magnitude = std::bit_cast<float>(largest);
  if (!std::isfinite(magnitude)) return kNotANumber;
  if (magnitude == 0) return 0.0f;
  return *std::find_if(values.begin(), values.end(),
                       [&](float value) { return std::abs(value) == magnitude; });
}

// Divides by `scale`. Gives zeros where that is NaN, or so small that it is stored as zero.
void normalise(BlockValues& values, float scale) {
  const float inverse = 1.0f / scale;
  if (!std::isfinite(inverse)) return values.fill(0.0f);
  for (float& value : values) value *= inverse;
}

void quantise_block(BlockValues values, Q8_0Block<1>& block) {
  const float scale = std::abs(extreme_of(values)) / 127;
  normalise(values, scale);
  int8_t quants[kBlockValues];
  for (size_t i = 0; i < kBlockValues; ++i) {
    const auto whole = static_cast<int>(values[i]);
    const auto away = static_cast<int>(2 * (values[i] - static_cast<float>(whole)));
    quants[i] = static_cast<int8_t>(whole + away);  // ties away from zero
  }
  block.scales[0] = to_half(scale);
  std::memcpy(&block.quants, quants, sizeof quants);
}

void quantise_block(BlockValues values, Q4_0Block<1>& block) {
  const float scale = extreme_of(values) / -8;
  normalise(values, scale);
  const auto nibble = [&](size_t i) { return std::min(15, static_cast<int>(values[i] + 8.5f)); };
  uint8_t nibbles[kBlockValues / 2];
  for (size_t i = 0; i < kBlockValues / 2; ++i) {
    nibbles[i] = static_cast<uint8_t>(nibble(i) | nibble(16 + i) << 4);
  }
  block.scales[0] = to_half(scale);
  std::memcpy(&block.nibbles, nibbles, sizeof nibbles);
}

template <class Block>
void quantise_blocks(std::span<const float> values, std::byte* row) {
  for (size_t first = 0; first < values.size(); first += kBlockValues, row += sizeof(Block)) {
    BlockValues padded{};
    std::copy_n(&values[first], std::min(kBlockValues, values.size() - first), padded.begin());
    Block block;
    quantise_block(padded, block);
    std::memcpy(row, &block, sizeof block);
  }
}

// Whole blocks give the loop a length that the compiler will vectorise.
void round_to_bfloats(std::span<const float> values, std::byte* row) {
  for (size_t first = 0; first < values.size(); first += kBlockValues) {
    const size_t count = std::min(kBlockValues, values.size() - first);
    BlockValues padded{};
    std::copy_n(&values[first], count, padded.begin());
    uint16_t tops[kBlockValues];
    for (size_t i = 0; i < kBlockValues; ++i)
      tops[i] = std::bit_cast<uint32_t>(definitions::round_to_bfloat(padded[i])) >> 16;
    std::memcpy(row + first * sizeof(BFloat), tops, count * sizeof(BFloat));
  }
}

}  // namespace

void decode_row(WeightType type, const std::byte* row, std::span<float> values) {
  visit_weight_type(type, [&]<class Stored, class Panel>(Layouts<Stored, Panel>) {
    for (size_t first = 0; first < values.size(); first += Stored::kValues) {
      const auto block = load_block<Stored>(row, first / Stored::kValues);
      const size_t count = std::min(Stored::kValues, values.size() - first);
      for (size_t i = 0; i < count; ++i) values[first + i] = weight_of(block, 0, i);
    }
  });
}

void quantise_row(WeightType type, std::span<const float> values, std::byte* row) {
  if (type == WeightType::kBF16) return round_to_bfloats(values, row);
  if (type == WeightType::kQ8_0) return quantise_blocks<Q8_0Block<1>>(values, row);
  LOCKSTEP_CHECK(type == WeightType::kQ4_0);
  quantise_blocks<Q4_0Block<1>>(values, row);
}

}  // namespace lockstep
