// The constants that fix the order of rounding. A change to one of them, or to anything else that
// moves a bit of the logits or of a sample, raises kNumericsVersion.
#pragma once

#include <array>
#include <cstddef>

namespace lockstep {

inline constexpr int kNumericsVersion = 1;

inline constexpr size_t kBlockValues = 32;   // activations that share a scale
inline constexpr size_t kChainInputs = 256;  // inputs in one chain of a float matmul
inline constexpr size_t kSegmentKeys = 128;  // keys that share a maximum in attention
inline constexpr size_t kPartialSums = 16;   // strided parts of a norm's or a softmax's sum

// A block whose largest activation is below this is zero, which keeps denormals out of matmuls.
inline constexpr float kSmallestActivation = 0x1p-64f;

// With bfloat16 activations, a smaller weight or input is zero. Then no product or sum can be a
// denormal, which bfloat16 instructions flush and fma does not.
inline constexpr float kSmallestBFloat = 0x1p-56f;

// Before each position that is a multiple of this, recurrent state below kSmallestState becomes
// zero, so that it does not linger as denormals.
inline constexpr size_t kFlushInterval = 32;
inline constexpr float kSmallestState = 0x1p-80f;

// Adding this to a float below 2^22 leaves the nearest integer, ties to even, in its low bits.
inline constexpr float kRoundingShift = 0x1.8p23f;

// exp(x) is 0 below -kExpLimit, and stops growing at kExpLimit.
inline constexpr float kExpLimit = 60.0f;
inline constexpr float kLog2E = 0x1.715476p0f;
inline constexpr float kLn2High = 0x1.62e4p-1f;
inline constexpr float kLn2Low = 0x1.7f7d1cp-20f;
// The Taylor series of exp, from the seventh power down.
inline constexpr std::array<float, 8> kExpSeries = {1.0f / 5040, 1.0f / 720, 1.0f / 120, 1.0f / 24,
                                                    1.0f / 6,    1.0f / 2,   1.0f,       1.0f};

// GELU's tanh form is x * sigmoid(x * (kGeluLinear + kGeluCubic * x^2)).
inline constexpr float kGeluLinear = 1.5957691216057308f;  // 2 sqrt(2 / pi)
inline constexpr float kGeluCubic = 0.07135481627260025f;  // 0.044715 of that
// Its quick form is x * sigmoid(kQuickGeluSlope * x).
inline constexpr float kQuickGeluSlope = 1.702f;
// Its erf form is max(x, 0) - a * exp(p(a)), where a is |x| up to kErfGeluLimit. The polynomial p,
// from the sixth power down, fits the logarithm of the normal distribution's tail beyond a.
inline constexpr float kErfGeluLimit = 6.0f;
inline constexpr std::array<float, 7> kLogTailSeries = {
    1.93951819e-05f, -5.01068018e-04f, 5.49136335e-03f, -3.68450284e-02f,
    -0.318134457f,   -0.797905147f,    -0.693147182f};

}  // namespace lockstep
