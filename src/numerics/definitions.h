// The definitions of the small steps that whole operations are made of: activations, norms,
// rotations and rounding to int8. The operations themselves are defined in backend/reference/.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "numerics/blocks.h"
#include "numerics/maths.h"

namespace lockstep {

enum class Activation { kNone, kSilu, kGelu, kSigmoid, kSquaredRelu, kQuickGelu, kErfGelu, kTanh };

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNotANumber = std::numeric_limits<float>::quiet_NaN();
inline constexpr float kLargestFloat = std::numeric_limits<float>::max();

namespace definitions {

// NaN stays NaN, and a zero keeps its sign.
LOCKSTEP_PORTABLE float limit(float x, float low, float high) {
  return x < low ? low : high < x ? high : x;
}

// What is stored for later tokens must be finite, so NaN becomes zero.
LOCKSTEP_PORTABLE float clamp(float x, float largest) {
  return std::isnan(x) ? 0.0f : limit(x, -largest, largest);
}

// To the nearest bfloat16, ties to even. NaN stays NaN, and see kSmallestBFloat.
LOCKSTEP_PORTABLE float round_to_bfloat(float x) {
  if (std::isnan(x)) return kNotANumber;
  const auto bits = std::bit_cast<uint32_t>(x);
  const auto nearest = std::bit_cast<float>((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000);
  return std::abs(nearest) < kSmallestBFloat ? 0.0f : nearest;
}

LOCKSTEP_PORTABLE float tanh(float x) {
  const float power = maths::exp(x + x);
  return (power - 1.0f) / (power + 1.0f);
}

// An attention score under a soft cap. A score that is not finite becomes NaN, since the cap would
// otherwise hide the fault.
LOCKSTEP_PORTABLE float cap_score(float score, float cap) {
  return std::fma(tanh(score * (1.0f / cap)), cap, score * 0.0f);
}

// What attention's weighted values are multiplied by, given the largest score and the sum of
// exp(score - largest). A sink, if there is one, joins the softmax after all the keys.
LOCKSTEP_PORTABLE float softmax_factor(float largest, float total, const float* sink) {
  if (sink == nullptr) return 1.0f / total;
  const float both = largest < *sink ? *sink : largest;
  const float kept = maths::exp(largest - both);
  return kept / std::fma(total, kept, maths::exp(*sink - both));
}

LOCKSTEP_PORTABLE float erf_gelu(float x) {
  const float distance = std::abs(x) < kErfGeluLimit ? std::abs(x) : kErfGeluLimit;
  constexpr auto kTerms = kLogTailSeries;  // a GPU cannot read the host's copy
  float log_tail = kTerms[0];
  for (size_t i = 1; i < kTerms.size(); ++i) log_tail = std::fma(log_tail, distance, kTerms[i]);
  return std::fma(-distance, maths::exp(log_tail), x < 0 ? 0.0f : x);
}

LOCKSTEP_PORTABLE float activate(Activation activation, float x) {
  switch (activation) {
    case Activation::kSilu:
      return x / (1.0f + maths::exp(-x));
    case Activation::kGelu:
      return x / (1.0f + maths::exp(-x * std::fma(x * x, kGeluCubic, kGeluLinear)));
    case Activation::kQuickGelu:
      return x / (1.0f + maths::exp(-x * kQuickGeluSlope));
    case Activation::kErfGelu:
      return erf_gelu(x);
    case Activation::kTanh:
      return tanh(x);
    case Activation::kSigmoid:
      return maths::sigmoid(x);
    case Activation::kSquaredRelu:
      return limit(x, 0, kInfinity) * limit(x, 0, kInfinity);
    case Activation::kNone:
      break;
  }
  return x;
}

// What a gated hidden layer multiplies its activation by. Adding an offset of 0 would lose the sign
// of a zero.
LOCKSTEP_PORTABLE float up_factor(float up, float largest, float offset) {
  up = limit(up, -largest, largest);
  return offset != 0 ? up + offset : up;
}

// The gate of op::GateByMatch, given the dot product of a key and a query of `width` values.
LOCKSTEP_PORTABLE float match_gate(float dot, size_t width) {
  const float match = dot / std::sqrt(static_cast<float>(width));
  const float root = std::sqrt(std::abs(match) < 1e-6f ? 1e-6f : std::abs(match));
  return maths::sigmoid(match == 0 ? 0 : std::copysign(root, match));
}

// The angle is rounded to float32, as it was when the models were trained.
LOCKSTEP_PORTABLE maths::SineCosine rotation(size_t position, size_t lag, float frequency) {
  return maths::sine_cosine(static_cast<float>(position < lag ? 0 : position - lag) * frequency);
}

// Adds the upper half of kPartialSums values to the lower, until one is left. Overwrites them.
LOCKSTEP_PORTABLE float add_partial_sums(float* sums) {
  for (size_t half = kPartialSums / 2; half > 0; half /= 2) {
    for (size_t i = 0; i < half; ++i) sums[i] += sums[half + i];
  }
  return sums[0];
}

// `out` may be `x`, here and in layer_norm().
inline void rms_norm(const float* x, const float* weight, float epsilon, size_t count, float* out) {
  float sums[kPartialSums] = {};
  for (size_t i = 0; i < count; ++i) {
    sums[i % kPartialSums] = std::fma(x[i], x[i], sums[i % kPartialSums]);
  }
  const float mean_square = add_partial_sums(sums) / static_cast<float>(count);
  const float factor = 1.0f / std::sqrt(mean_square + epsilon);
  for (size_t i = 0; i < count; ++i) out[i] = x[i] * factor * weight[i];
}

inline void layer_norm(const float* x, const float* weight, float epsilon, size_t count,
                       float* out) {
  float sums[kPartialSums] = {};
  for (size_t i = 0; i < count; ++i) sums[i % kPartialSums] += x[i];
  const float mean = add_partial_sums(sums) / static_cast<float>(count);
  for (size_t i = 0; i < count; ++i) out[i] = x[i] - mean;
  rms_norm(out, weight, epsilon, count, out);
}

// Turns each pair (x[i], x[pairs + i]).
inline void rotate(float* x, const float* cosines, const float* sines, size_t pairs) {
  for (size_t i = 0; i < pairs; ++i) {
    const float first = x[i];
    const float second = x[pairs + i];
    x[i] = first * cosines[i] - second * sines[i];
    x[pairs + i] = second * cosines[i] + first * sines[i];
  }
}

// The unnormalised Walsh-Hadamard transform of each `size` values, a power of two.
inline void hadamard(float* x, size_t size, size_t count) {
  for (size_t distance = 1; distance < size; distance *= 2) {
    for (size_t i = 0; i < count; ++i) {
      if ((i & distance) != 0) continue;
      const float first = x[i];
      const float second = x[i + distance];
      x[i] = first + second;
      x[i + distance] = first - second;
    }
  }
}

inline bool all_finite(const float* x, size_t count) {
  return std::all_of(x, x + count, [](float value) { return std::isfinite(value); });
}

// Rounds up to kBlockValues activations to int8, with ties to even. A block with a value that is
// not finite gets a NaN scale, so that the fault reaches the logits.
inline ActivationBlock quantise_block(const float* x, size_t count) {
  if (!all_finite(x, count)) return {.scale = kNotANumber};
  float largest = 0;
  for (size_t i = 0; i < count; ++i) largest = std::max(largest, std::abs(x[i]));
  if (largest < kSmallestActivation) return {};

  ActivationBlock block = {.scale = largest / 127};
  const float inverse = 127 / largest;
  int sum = 0;
  for (size_t i = 0; i < count; ++i) {
    const auto quant = static_cast<int>((x[i] * inverse + kRoundingShift) - kRoundingShift);
    block.quants[i] = static_cast<int8_t>(quant);
    sum += quant;
  }
  block.scaled_sum = block.scale * static_cast<float>(sum);
  return block;
}

}  // namespace definitions
}  // namespace lockstep
