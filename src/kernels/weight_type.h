// The types in which weights are stored, and their sizes in a file.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace lockstep {

enum class WeightType { kF32, kF16, kBF16, kQ8_0, kQ4_0, kQ6_K };

struct WeightTypeInfo {
  std::string_view name;
  size_t block_values;  // a row is a whole number of blocks
  size_t block_bytes;
};

inline constexpr std::array<WeightTypeInfo, 6> kWeightTypes = {{
    {"F32", 1, 4},
    {"F16", 1, 2},
    {"BF16", 1, 2},
    {"Q8_0", 32, 34},
    {"Q4_0", 32, 18},
    {"Q6_K", 256, 210},
}};

constexpr const WeightTypeInfo& info_of(WeightType type) {
  return kWeightTypes[static_cast<size_t>(type)];
}

constexpr bool is_quantised(WeightType type) { return info_of(type).block_values > 1; }

// The bytes of `values` consecutive weights, rounded up to whole blocks.
constexpr size_t stored_bytes(WeightType type, size_t values) {
  const WeightTypeInfo& info = info_of(type);
  return (values + info.block_values - 1) / info.block_values * info.block_bytes;
}

}  // namespace lockstep
