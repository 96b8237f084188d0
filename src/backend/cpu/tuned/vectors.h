// What the tuned kernels share: float vectors, loads that widen, exp, and tiling.
//
// Code here is compiled with wider instructions than the CPU may have. It must leave the linker no
// copy of an inline function that the rest of the program could pick; a test checks the symbols.
#pragma once

#include <hwy/highway.h>

#include <cstddef>
#include <type_traits>

#include "backend/cpu/kernel_table.h"
#include "numerics/blocks.h"
#include "numerics/constants.h"
#include "numerics/half.h"

#define LOCKSTEP_INLINE __attribute__((always_inline))
// Sanitizers check the same accesses in the rolled loops, which compile many times faster.
#ifdef LOCKSTEP_SANITIZE
#define LOCKSTEP_UNROLL
#else
#define LOCKSTEP_UNROLL _Pragma("GCC unroll 24")
#endif
#define LOCKSTEP_NO_UNROLL _Pragma("GCC unroll 1")

namespace lockstep::LOCKSTEP_ISA {

namespace hn = hwy::HWY_NAMESPACE;

#if defined(__AVX512F__)
inline constexpr size_t kLanes = 16;
inline constexpr size_t kAccumulators = 24;  // registers that a tile may fill with sums
#elif defined(__AVX2__)
inline constexpr size_t kLanes = 8;
inline constexpr size_t kAccumulators = 12;
#else
inline constexpr size_t kLanes = 4;
inline constexpr size_t kAccumulators = 24;
#endif
static_assert(HWY_NATIVE_FMA && HWY_MAX_BYTES == kLanes * sizeof(float));

using FloatTag = hn::FixedTag<float, kLanes>;
using IntTag = hn::FixedTag<int32_t, kLanes>;
using Floats = hn::Vec<FloatTag>;
using Ints = hn::Vec<IntTag>;
inline constexpr FloatTag kFloats;
inline constexpr IntTag kInts;

inline constexpr size_t kPanelVectors = kPanelRows / kLanes;
inline constexpr size_t kSumVectors = kPartialSums / kLanes;

constexpr size_t smaller(size_t a, size_t b) { return a < b ? a : b; }
constexpr size_t larger(size_t a, size_t b) { return a < b ? b : a; }

// The most vectors, a power of two up to `limit`, for which a tile of `rows` stays in registers.
constexpr size_t tile_vectors(size_t rows, size_t limit, size_t registers = kAccumulators) {
  return limit * rows <= registers ? limit : tile_vectors(rows, limit / 2, registers);
}

HWY_INLINE Floats broadcast(float value) { return hn::Set(kFloats, value); }

HWY_INLINE Floats load(const float* at) { return hn::LoadU(kFloats, at); }

HWY_INLINE Floats load(const Half* at) {
  const hn::Rebind<hwy::float16_t, FloatTag> halves;
  return hn::PromoteTo(kFloats, hn::LoadU(halves, reinterpret_cast<const hwy::float16_t*>(at)));
}

HWY_INLINE Floats load(const BFloat* at) {
  const hn::Rebind<uint16_t, FloatTag> words;
  const auto bits = hn::PromoteTo(kInts, hn::LoadU(words, reinterpret_cast<const uint16_t*>(at)));
  return hn::BitCast(kFloats, hn::ShiftLeft<16>(bits));
}

HWY_INLINE Floats load(const int8_t* at) {
  const hn::Rebind<int8_t, FloatTag> bytes;
  return hn::ConvertTo(kFloats, hn::PromoteTo(kInts, hn::LoadU(bytes, at)));
}

HWY_INLINE void store(Floats values, float* at) { hn::StoreU(values, kFloats, at); }

// Asks for kBytes of memory, `distance` ahead of `at`. The address need not be valid.
template <size_t kBytes, CacheLevel kLevel = CacheLevel::kL2>
HWY_INLINE void prefetch(const void* at, size_t distance = 0) {
  constexpr int kLocality = kLevel == CacheLevel::kL1 ? 3 : 2;
  const auto address = reinterpret_cast<uintptr_t>(at) + distance;
  LOCKSTEP_UNROLL
  for (size_t line = 0; line < kBytes; line += 64) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the address may lie beyond the allocation
    __builtin_prefetch(reinterpret_cast<const void*>(address + line), 0, kLocality);
  }
}

// The same, for code that is not worth compiling for each level.
template <size_t kBytes>
HWY_INLINE void prefetch_to(CacheLevel level, const void* at, size_t distance = 0) {
  if (level == CacheLevel::kL1) return prefetch<kBytes, CacheLevel::kL1>(at, distance);
  prefetch<kBytes>(at, distance);
}

// How far ahead of their use weights are fetched. The widest kernels get there sooner.
inline constexpr bool kFetchesFar = kLanes == 16;
inline constexpr size_t kPrefetchBytes = kFetchesFar ? 4608 : 2304;

// maths::exp, in each lane, of values that are no further from zero than kExpLimit.
template <class Tag>
HWY_INLINE hn::Vec<Tag> exp_within_limits(Tag tag, hn::Vec<Tag> x) {
  const hn::RebindToUnsigned<Tag> bits;
  const auto shift = hn::Set(tag, kRoundingShift);
  const auto shifted = hn::MulAdd(x, hn::Set(tag, kLog2E), shift);
  const auto n = hn::Sub(shifted, shift);
  const auto r = hn::MulAdd(n, hn::Set(tag, -kLn2Low), hn::MulAdd(n, hn::Set(tag, -kLn2High), x));
  auto series = hn::Set(tag, kExpSeries[0]);
  LOCKSTEP_UNROLL
  for (size_t i = 1; i < kExpSeries.size(); ++i) {
    series = hn::MulAdd(series, r, hn::Set(tag, kExpSeries[i]));
  }
  const auto power = hn::ShiftLeft<23>(hn::Add(hn::BitCast(bits, shifted), hn::Set(bits, 127)));
  return hn::Mul(series, hn::BitCast(tag, power));
}

// maths::exp, in each lane.
template <class Tag>
HWY_INLINE hn::Vec<Tag> exp(Tag tag, hn::Vec<Tag> x) {
  const auto limit = hn::Set(tag, kExpLimit);
  const auto vanishes = hn::Lt(x, hn::Neg(limit));
  x = hn::IfThenZeroElse(vanishes, hn::IfThenElse(hn::Gt(x, limit), limit, x));
  return hn::IfThenZeroElse(vanishes, exp_within_limits(tag, x));
}

// definitions::add_partial_sums, for sums that are spread over vectors.
template <class Tag>
HWY_INLINE float add_lanes(Tag /*tag*/, hn::Vec<Tag> sums) {
  if constexpr (hn::MaxLanes(Tag()) == 1) {
    return hn::GetLane(sums);
  } else {
    const hn::Half<Tag> half;
    return add_lanes(half, hn::Add(hn::LowerHalf(half, sums), hn::UpperHalf(half, sums)));
  }
}

HWY_INLINE float add_partial_sums(Floats (&sums)[kSumVectors]) {
  LOCKSTEP_UNROLL
  for (size_t half = kSumVectors / 2; half > 0; half /= 2) {
    for (size_t v = 0; v < half; ++v) sums[v] = hn::Add(sums[v], sums[half + v]);
  }
  return add_lanes(kFloats, sums[0]);
}

// Calls `work(tag, i)` for whole vectors, then for single lanes.
template <class Work>
HWY_INLINE void for_each_lane(size_t count, const Work& work) {
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) work(kFloats, i);
  for (; i < count; ++i) work(hn::FixedTag<float, 1>(), i);
}

// Replaces each value by `function(tag, values, i)`.
template <class Function>
HWY_INLINE void transform(float* x, size_t count, const Function& function) {
  for_each_lane(count, [&](auto tag, size_t i) LOCKSTEP_INLINE {
    hn::StoreU(function(tag, hn::LoadU(tag, x + i), i), tag, x + i);
  });
}

template <size_t kValue>
using Count = std::integral_constant<size_t, kValue>;

// Calls `work(Count<count>())`, for a count from 1 to kMost.
template <size_t kMost, class Work>
HWY_INLINE void with_count(size_t count, const Work& work) {
  if (count == kMost) return work(Count<kMost>());
  if constexpr (kMost > 1) with_count<kMost - 1>(count, work);
}

// Cuts `count` rows into the fewest tiles of up to kMost, as evenly as possible, since a thin tile
// wastes its loads. Calls `work(first_row, Count<rows>())` for each.
template <size_t kMost, class Work>
HWY_INLINE void for_each_tile(size_t count, const Work& work) {
  const size_t tiles = (count + kMost - 1) / kMost;
  const size_t least = count / larger(tiles, 1);
  for (size_t first = 0, tile = 0; tile < tiles; ++tile) {
    const size_t rows = least + (tile < count - least * tiles ? 1 : 0);
    with_count<kMost>(rows, [&](auto size) LOCKSTEP_INLINE { work(first, size); });
    first += rows;
  }
}

// Calls `work(row, vector)` for each place in a tile of registers.
template <size_t kRows, size_t kVectors, class Work>
HWY_INLINE void for_each_index(const Work& work) {
  LOCKSTEP_UNROLL
  for (size_t row = 0; row < kRows; ++row) {
    LOCKSTEP_UNROLL
    for (size_t v = 0; v < kVectors; ++v) work(row, v);
  }
}

// A tile of float sums in registers, each a chain of fused multiply-adds.
template <size_t kRows, size_t kVectors>
struct Chains {
  Floats sums[kRows][kVectors];

  // Calls `work(sum, row, vector)` for each sum.
  template <class Work>
  HWY_INLINE void for_each(const Work& work) {
    for_each_index<kRows, kVectors>([&](size_t row, size_t v)
                                        LOCKSTEP_INLINE { work(sums[row][v], row, v); });
  }

  HWY_INLINE void clear() {
    for_each([](Floats& sum, size_t, size_t) LOCKSTEP_INLINE { sum = hn::Zero(kFloats); });
  }

  // Adds vector_at(v) * scalar_at(row) to each sum.
  template <class VectorAt, class ScalarAt>
  HWY_INLINE void step(const VectorAt& vector_at, const ScalarAt& scalar_at) {
    Floats vectors[kVectors];
    LOCKSTEP_UNROLL
    for (size_t v = 0; v < kVectors; ++v) vectors[v] = vector_at(v);
    for_each([&](Floats& sum, size_t row, size_t v)
                 LOCKSTEP_INLINE { sum = hn::MulAdd(vectors[v], broadcast(scalar_at(row)), sum); });
  }
};

}  // namespace lockstep::LOCKSTEP_ISA
