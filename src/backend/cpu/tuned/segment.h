// What attention's float and integer kernels share.
#pragma once

#include "backend/cpu/tuned/vectors.h"

namespace lockstep::LOCKSTEP_ISA {

inline constexpr size_t kTileVectors = kTileKeys / kLanes;  // in 16 keys, or in 16 elements
inline constexpr float kHiddenScore = -__builtin_inff();

// A row of scores, later of softmax weights, for each query.
using Scores = float (*)[kSegmentKeys];

template <class T>
HWY_INLINE const T* array_at(const std::byte* tile, size_t offset) {
  return reinterpret_cast<const T*>(tile + offset);
}

// From the first key that any of the queries sees to the last.
HWY_INLINE KeyRange keys_of_any(const SegmentQuery* queries, size_t count) {
  KeyRange any = {kSegmentKeys, 0};
  for (size_t q = 0; q < count; ++q) {
    const KeyRange keys = queries[q].keys;
    if (keys.begin == keys.end) continue;
    any = {smaller(any.begin, keys.begin), larger(any.end, keys.end)};
  }
  return any;
}

// definitions::cap_score, for `keys` and some of their neighbours.
void cap_scores(float* scores, KeyRange keys, float cap);

}  // namespace lockstep::LOCKSTEP_ISA
