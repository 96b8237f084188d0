// Exact sums of int8 products, the one operation that each instruction set spells differently.
//
// A Dot sums one output in each 32-bit lane. Each step takes four weights a lane, and the same
// four activations for all lanes. Weights come as unsigned bytes, their value plus a zero point,
// and `offset` is what takes that out again. Steps are volatile, so that prefetches stay between
// them. A Dot of kByte also has add_signed(), for signed bytes in the lanes and four levels from 0
// to 127.
#pragma once

#include "backend/cpu/tuned/vectors.h"

namespace lockstep::LOCKSTEP_ISA {

// The values of the weights in a Dot.
enum class Range {
  kUpTo15,
  kUpTo31,
  kAround8,   // from -8 to 7
  kAround16,  // from -16 to 15
  kAround32,  // from -32 to 31, for half of an activation block
  kAround64,  // from -64 to 63, likewise
  kByte,
};

HWY_INLINE Ints broadcast_word(int32_t word) { return hn::Set(kInts, word); }

HWY_INLINE Ints broadcast_quad(const int8_t* quants, size_t step) {
  int32_t quad;
  std::memcpy(&quad, quants + 4 * step, sizeof quad);
  return broadcast_word(quad);
}

#if defined(__AVX512VNNI__) || defined(__AVXVNNI__)

// With the intrinsic, g++ copies each sum to another register and back.
HWY_INLINE void add_products(Ints& sum, Ints unsigned_bytes, Ints signed_bytes) {
#if defined(__AVX512VNNI__)
  asm volatile("vpdpbusd %2, %1, %0"
               : "+v"(sum.raw)
               : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
#else
  asm volatile("%{vex%} vpdpbusd %2, %1, %0"
               : "+x"(sum.raw)
               : "x"(unsigned_bytes.raw), "x"(signed_bytes.raw));
#endif
}

// The most tokens in a tile, and the most Dots that stay in registers.
template <Range kRange>
inline constexpr size_t kDotTokens = 6;
template <Range kRange>
inline constexpr size_t kDotSums = kAccumulators;
inline constexpr int kByteZeroPoint = 128;
inline constexpr bool kOffsetsArePairs = false;

HWY_INLINE Ints offset_total(int32_t offset) { return broadcast_word(offset); }

template <Range kRange>
struct Dot {
  Ints sum;

  HWY_INLINE void start(int32_t offset) { sum = broadcast_word(offset); }
  HWY_INLINE void add(Ints weights, const int8_t* quants, size_t step) {
    add_products(sum, weights, broadcast_quad(quants, step));
  }
  HWY_INLINE void add_signed(Ints values, const int8_t* levels, size_t step) {
    add_products(sum, broadcast_quad(levels, step), values);
  }
  [[nodiscard]] HWY_INLINE Ints finish(int32_t /*offset*/) const { return sum; }
};

#elif defined(__AVX2__)

template <Range kRange>
inline constexpr size_t kDotTokens = kRange >= Range::kAround64 ? 4 : 6;
template <Range kRange>
inline constexpr size_t kDotSums = kRange >= Range::kAround64 ? 8 : kAccumulators;
inline constexpr int kByteZeroPoint = 0;
// An offset is two 16-bit words: for the first two inputs of each four, and for the other two.
inline constexpr bool kOffsetsArePairs = true;

HWY_INLINE Ints add_pairs(__m256i x) { return Ints{_mm256_madd_epi16(x, _mm256_set1_epi16(1))}; }
HWY_INLINE Ints offset_total(int32_t offset) { return add_pairs(broadcast_word(offset).raw); }

// vpmaddubsw adds pairs of products in 16 bits, where 2 * 128 * 127 still fits. Weights of up to
// six bits stay in 16 bits for their whole group. The sums may wrap on the way, but they start from
// the offset, so they end within 16 * 16 * 127, or 8 * 32 * 127.
template <Range kRange>
struct Dot {
  __m256i sum;

  HWY_INLINE void start(int32_t offset) {
    sum = broadcast_word(offset).raw;
    if (kRange == Range::kAround64) sum = _mm256_madd_epi16(sum, _mm256_set1_epi16(2));
  }
  HWY_INLINE void add(Ints weights, const int8_t* quants, size_t step) {
    const __m256i w = weights.raw;
    const __m256i x = broadcast_quad(quants, step).raw;
    if constexpr (kRange == Range::kByte) {
      const __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8(w), _mm256_sign_epi8(x, w));
      sum = _mm256_add_epi32(sum, add_pairs(pairs).raw);
    } else if constexpr (kRange == Range::kAround64) {
      sum = _mm256_add_epi32(sum, add_pairs(_mm256_maddubs_epi16(w, x)).raw);
    } else {
      sum = _mm256_add_epi16(sum, _mm256_maddubs_epi16(w, x));
    }
    asm volatile("" : "+x"(sum));  // keeps g++ from regrouping the additions, which spills them
  }
  HWY_INLINE void add_signed(Ints values, const int8_t* levels, size_t step) {
    const __m256i pairs = _mm256_maddubs_epi16(broadcast_quad(levels, step).raw, values.raw);
    sum = _mm256_add_epi32(sum, add_pairs(pairs).raw);
    asm volatile("" : "+x"(sum));
  }
  [[nodiscard]] HWY_INLINE Ints finish(int32_t offset) const {
    if (kRange >= Range::kAround64) return Ints{sum};
    if (kRange == Range::kUpTo31) return hn::Sub(add_pairs(sum), offset_total(offset));
    return add_pairs(sum);
  }
};

#else

template <Range kRange>
inline constexpr size_t kDotTokens = 4;
template <Range kRange>
inline constexpr size_t kDotSums = kAccumulators;
inline constexpr int kByteZeroPoint = 0;
inline constexpr bool kOffsetsArePairs = false;

HWY_INLINE Ints offset_total(int32_t offset) { return broadcast_word(offset); }

template <Range kRange>
struct Dot {
  int32x4_t sum;

  HWY_INLINE void start(int32_t offset) { sum = vdupq_n_s32(offset); }
  HWY_INLINE void add(Ints weights, const int8_t* quants, size_t step) {
    const int8x16_t w = vreinterpretq_s8_s32(weights.raw);
    const int8x16_t x = vld1q_s8(quants + step / 4 * 16);
    sum = step % 4 == 0   ? vdotq_laneq_s32(sum, w, x, 0)
          : step % 4 == 1 ? vdotq_laneq_s32(sum, w, x, 1)
          : step % 4 == 2 ? vdotq_laneq_s32(sum, w, x, 2)
                          : vdotq_laneq_s32(sum, w, x, 3);
    asm volatile("" : "+w"(sum));
  }
  HWY_INLINE void add_signed(Ints values, const int8_t* levels, size_t step) {
    add(values, levels, step);
  }
  [[nodiscard]] HWY_INLINE Ints finish(int32_t /*offset*/) const { return Ints(sum); }
};

#endif

// Signed bytes, as a Dot of kByte takes them.
HWY_INLINE Ints with_zero_point(Ints bytes) {
  return kByteZeroPoint == 0 ? bytes : hn::Xor(bytes, broadcast_word(0x80808080));
}

// What has been added to each weight. With 0, those of kByte are signed bytes.
constexpr int zero_point_of(Range range) {
  constexpr int kZeroPoints[] = {0, 0, 8, 16, 32, 64, kByteZeroPoint};
  return kZeroPoints[static_cast<size_t>(range)];
}

// Where a Dot starts, for one of the groups of weights that an activation block meets.
template <Range kRange>
HWY_INLINE int32_t offset_of(const ActivationBlock& x, size_t group) {
  // 16 bits hold a sum of five-bit weights only around zero; finish() moves it back.
  if (kRange == Range::kUpTo31 && kOffsetsArePairs) return x.less_16;
  // A pair has no room for twice this, so there start() doubles it.
  if (kRange == Range::kAround64) return (kOffsetsArePairs ? 1 : 2) * x.halves_less_32[group];
  constexpr int kZeroPoint = zero_point_of(kRange);
  return kZeroPoint == 8     ? x.less_8
         : kZeroPoint == 16  ? x.less_16
         : kZeroPoint == 32  ? x.halves_less_32[group]
         : kZeroPoint == 128 ? x.less_128
                             : 0;
}

}  // namespace lockstep::LOCKSTEP_ISA
