// Exact sums of int8 products, the one operation that each instruction set spells differently.
//
// A Dot sums one output in each 32-bit lane. Each step takes four weights a lane, and the same
// four activations for all lanes. Weights below 128 come unsigned, as their value plus a zero
// point, and `offset` is what takes that out again. Full bytes come signed.
#pragma once

#include "kernels/tuned/vectors.h"

namespace lockstep::LOCKSTEP_ISA {

// The range of the weights in a Dot.
enum class Range { kNibble, kBelow128, kSignedByte };

HWY_INLINE Ints load_quads(const Quad* at) {
  const hn::Repartition<uint8_t, IntTag> bytes;
  return hn::BitCast(kInts, hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(at)));
}

HWY_INLINE Ints broadcast_quad(const int8_t* quants, size_t step) {
  int32_t quad;
  std::memcpy(&quad, quants + 4 * step, sizeof quad);
  return hn::Set(kInts, quad);
}

#if defined(__AVX512VNNI__)

inline constexpr size_t kDotTokens = 6;

template <Range kRange>
struct Dot {
  Ints sum;

  static HWY_INLINE Ints prepare(Ints weights) {
    if (kRange != Range::kSignedByte) return weights;
    return hn::Xor(weights, hn::Set(kInts, static_cast<int32_t>(0x80808080)));
  }
  HWY_INLINE void start(int32_t offset) { sum = hn::Set(kInts, offset); }
  HWY_INLINE void add(Ints weights, const int8_t* quants, size_t step) {
    // With the intrinsic, g++ copies each sum to another register and back.
    asm("vpdpbusd %2, %1, %0"
        : "+v"(sum.raw)
        : "v"(weights.raw), "v"(broadcast_quad(quants, step).raw));
  }
  [[nodiscard]] HWY_INLINE Ints finish(int32_t /*offset*/) const { return sum; }
};

#elif defined(__AVX2__)

inline constexpr size_t kDotTokens = 4;

// vpmaddubsw adds pairs of products in 16 bits, where 2 * 128 * 127 still fits. So do the sixteen
// products of nibbles that meet in a block.
template <Range kRange>
struct Dot {
  __m256i sum;

  static HWY_INLINE Ints prepare(Ints weights) { return weights; }
  static HWY_INLINE __m256i add_pairs(__m256i x) {
    return _mm256_madd_epi16(x, _mm256_set1_epi16(1));
  }
  HWY_INLINE void start(int32_t /*offset*/) { sum = _mm256_setzero_si256(); }
  HWY_INLINE void add(Ints weights, const int8_t* quants, size_t step) {
    const __m256i w = weights.raw;
    const __m256i x = broadcast_quad(quants, step).raw;
    const __m256i pairs = kRange == Range::kSignedByte
                              ? _mm256_maddubs_epi16(_mm256_abs_epi8(w), _mm256_sign_epi8(x, w))
                              : _mm256_maddubs_epi16(w, x);
    sum = kRange == Range::kNibble ? _mm256_add_epi16(sum, pairs)
                                   : _mm256_add_epi32(sum, add_pairs(pairs));
    asm("" : "+x"(sum));  // keeps g++ from regrouping the additions, which spills them
  }
  [[nodiscard]] HWY_INLINE Ints finish(int32_t offset) const {
    if (kRange == Range::kSignedByte) return Ints{sum};
    return hn::Add(Ints{kRange == Range::kNibble ? add_pairs(sum) : sum}, hn::Set(kInts, offset));
  }
};

#else

inline constexpr size_t kDotTokens = 4;

template <Range kRange>
struct Dot {
  int32x4_t sum;

  static HWY_INLINE Ints prepare(Ints weights) { return weights; }
  HWY_INLINE void start(int32_t offset) {
    sum = vdupq_n_s32(kRange == Range::kSignedByte ? 0 : offset);
  }
  HWY_INLINE void add(Ints weights, const int8_t* quants, size_t step) {
    const int8x16_t w = vreinterpretq_s8_s32(weights.raw);
    const int8x16_t x = vld1q_s8(quants + step / 4 * 16);
    sum = step % 4 == 0   ? vdotq_laneq_s32(sum, w, x, 0)
          : step % 4 == 1 ? vdotq_laneq_s32(sum, w, x, 1)
          : step % 4 == 2 ? vdotq_laneq_s32(sum, w, x, 2)
                          : vdotq_laneq_s32(sum, w, x, 3);
  }
  [[nodiscard]] HWY_INLINE Ints finish(int32_t /*offset*/) const { return Ints(sum); }
};

#endif

}  // namespace lockstep::LOCKSTEP_ISA
