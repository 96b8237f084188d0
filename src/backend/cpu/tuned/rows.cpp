// Operations on one row, and the instruction set's entry point.
#include "backend/cpu/tuned/tuned.h"
#include "backend/cpu/tuned/vectors.h"

namespace lockstep::LOCKSTEP_ISA {
namespace {

// The strided sum in which `add(values, sums)` is a step. A zero must leave its sum unchanged.
template <class Add>
HWY_INLINE float strided_sum(const float* x, size_t count, const Add& add) {
  Floats sums[kSumVectors];
  for (Floats& sum : sums) sum = hn::Zero(kFloats);
  const auto add_stride = [&](const float* values) LOCKSTEP_INLINE {
    LOCKSTEP_UNROLL
    for (size_t v = 0; v < kSumVectors; ++v) sums[v] = add(load(values + v * kLanes), sums[v]);
  };
  for (; count >= kPartialSums; count -= kPartialSums, x += kPartialSums) add_stride(x);
  if (count > 0) {
    float padded[kPartialSums] = {};
    std::memcpy(padded, x, count * sizeof(float));
    add_stride(padded);
  }
  return add_partial_sums(sums);
}

void rms_norm(const float* x, const float* weight, float epsilon, size_t count, float* out) {
  const float squares =
      strided_sum(x, count, [](Floats v, Floats sum) { return hn::MulAdd(v, v, sum); });
  const float factor = 1.0f / __builtin_sqrtf(squares / static_cast<float>(count) + epsilon);
  for_each_lane(count, [&](auto tag, size_t i) LOCKSTEP_INLINE {
    const auto normed = hn::Mul(hn::LoadU(tag, x + i), hn::Set(tag, factor));
    hn::StoreU(hn::Mul(normed, hn::LoadU(tag, weight + i)), tag, out + i);
  });
}

void layer_norm(const float* x, const float* weight, float epsilon, size_t count, float* out) {
  const float total = strided_sum(x, count, [](Floats v, Floats sum) { return hn::Add(sum, v); });
  const float mean = total / static_cast<float>(count);
  for_each_lane(count, [&](auto tag, size_t i) LOCKSTEP_INLINE {
    hn::StoreU(hn::Sub(hn::LoadU(tag, x + i), hn::Set(tag, mean)), tag, out + i);
  });
  rms_norm(out, weight, epsilon, count, out);
}

void add(float* x, const float* addend, size_t count) {
  transform(x, count,
            [=](auto tag, auto v, size_t i) { return hn::Add(v, hn::LoadU(tag, addend + i)); });
}

void multiply_by(float* x, const float* factor, size_t count) {
  transform(x, count,
            [=](auto tag, auto v, size_t i) { return hn::Mul(v, hn::LoadU(tag, factor + i)); });
}

void scale(float* x, float factor, size_t count) {
  transform(x, count, [=](auto tag, auto v, size_t) { return hn::Mul(v, hn::Set(tag, factor)); });
}

void shift(float* x, float addend, size_t count) {
  transform(x, count, [=](auto tag, auto v, size_t) { return hn::Add(v, hn::Set(tag, addend)); });
}

void exp_row(float* x, size_t count) {
  transform(x, count, [](auto tag, auto v, size_t) LOCKSTEP_INLINE { return exp(tag, v); });
}

HWY_NOINLINE void silu(float* x, size_t count) {
  transform(x, count, [](auto tag, auto v, size_t) LOCKSTEP_INLINE {
    return hn::Div(v, hn::Add(hn::Set(tag, 1.0f), exp(tag, hn::Neg(v))));
  });
}

HWY_NOINLINE void gelu(float* x, size_t count) {
  transform(x, count, [](auto tag, auto v, size_t) LOCKSTEP_INLINE {
    const auto slope =
        hn::MulAdd(hn::Mul(v, v), hn::Set(tag, kGeluCubic), hn::Set(tag, kGeluLinear));
    return hn::Div(v, hn::Add(hn::Set(tag, 1.0f), exp(tag, hn::Mul(hn::Neg(v), slope))));
  });
}

HWY_NOINLINE void quick_gelu(float* x, size_t count) {
  transform(x, count, [](auto tag, auto v, size_t) LOCKSTEP_INLINE {
    const auto power = exp(tag, hn::Mul(hn::Neg(v), hn::Set(tag, kQuickGeluSlope)));
    return hn::Div(v, hn::Add(hn::Set(tag, 1.0f), power));
  });
}

HWY_NOINLINE void erf_gelu(float* x, size_t count) {
  transform(x, count, [](auto tag, auto v, size_t) LOCKSTEP_INLINE {
    const auto limit = hn::Set(tag, kErfGeluLimit);
    const auto distance = hn::IfThenElse(hn::Lt(hn::Abs(v), limit), hn::Abs(v), limit);
    auto log_tail = hn::Set(tag, kLogTailSeries[0]);
    LOCKSTEP_UNROLL
    for (size_t i = 1; i < kLogTailSeries.size(); ++i)
      log_tail = hn::MulAdd(log_tail, distance, hn::Set(tag, kLogTailSeries[i]));
    return hn::NegMulAdd(distance, exp_within_limits(tag, log_tail),
                         hn::IfThenZeroElse(hn::Lt(v, hn::Zero(tag)), v));
  });
}

HWY_NOINLINE void sigmoid(float* x, size_t count) {
  transform(x, count, [](auto tag, auto v, size_t) LOCKSTEP_INLINE {
    const auto one = hn::Set(tag, 1.0f);
    return hn::Div(one, hn::Add(one, exp(tag, hn::Neg(v))));
  });
}

HWY_NOINLINE void tanh(float* x, size_t count) {
  transform(x, count, [](auto tag, auto v, size_t) LOCKSTEP_INLINE {
    const auto power = exp(tag, hn::Add(v, v));
    return hn::Div(hn::Sub(power, hn::Set(tag, 1.0f)), hn::Add(power, hn::Set(tag, 1.0f)));
  });
}

void limit(float* x, float low, float high, size_t count) {
  transform(x, count, [=](auto tag, auto v, size_t) {
    const auto lowest = hn::Set(tag, low);
    const auto highest = hn::Set(tag, high);
    return hn::IfThenElse(hn::Lt(v, lowest), lowest,
                          hn::IfThenElse(hn::Gt(v, highest), highest, v));
  });
}

void activate(Activation activation, float* x, size_t count) {
  switch (activation) {
    case Activation::kNone:
      return;
    case Activation::kSilu:
      return silu(x, count);
    case Activation::kGelu:
      return gelu(x, count);
    case Activation::kQuickGelu:
      return quick_gelu(x, count);
    case Activation::kErfGelu:
      return erf_gelu(x, count);
    case Activation::kTanh:
      return tanh(x, count);
    case Activation::kSigmoid:
      return sigmoid(x, count);
    case Activation::kSquaredRelu:
      limit(x, 0, kInfinity, count);
      return multiply_by(x, x, count);
  }
}

void rotate(float* x, const float* cosines, const float* sines, size_t pairs) {
  for_each_lane(pairs, [=](auto tag, size_t i) LOCKSTEP_INLINE {
    const auto first = hn::LoadU(tag, x + i);
    const auto second = hn::LoadU(tag, x + pairs + i);
    const auto cosine = hn::LoadU(tag, cosines + i);
    const auto sine = hn::LoadU(tag, sines + i);
    hn::StoreU(hn::Sub(hn::Mul(first, cosine), hn::Mul(second, sine)), tag, x + i);
    hn::StoreU(hn::Add(hn::Mul(second, cosine), hn::Mul(first, sine)), tag, x + pairs + i);
  });
}

void hadamard(float* x, size_t size, size_t count) {
  size_t distance = 1;
  if (size >= kLanes) {  // the stages whose pairs lie within a vector
    const Ints lanes = hn::Iota(kInts, 0);
    for (size_t i = 0; i < count; i += kLanes) {
      Floats own = load(x + i);
      LOCKSTEP_UNROLL
      for (int32_t apart = 1; apart < static_cast<int32_t>(kLanes); apart *= 2) {
        const Ints bit = hn::Set(kInts, apart);
        const Floats other =
            hn::TableLookupLanes(own, hn::IndicesFromVec(kFloats, hn::Xor(lanes, bit)));
        own = hn::IfThenElse(hn::RebindMask(kFloats, hn::TestBit(lanes, bit)), hn::Sub(other, own),
                             hn::Add(own, other));
      }
      store(own, x + i);
    }
    distance = kLanes;
  }
  for (; distance < size; distance *= 2) {
    for (float* pair = x; pair < x + count; pair += 2 * distance) {
      for_each_lane(distance, [=](auto tag, size_t i) LOCKSTEP_INLINE {
        const auto first = hn::LoadU(tag, pair + i);
        const auto second = hn::LoadU(tag, pair + distance + i);
        hn::StoreU(hn::Add(first, second), tag, pair + i);
        hn::StoreU(hn::Sub(first, second), tag, pair + distance + i);
      });
    }
  }
}

void clamp(float* x, float limit, size_t count) {
  transform(x, count, [=](auto tag, auto v, size_t) {
    const auto number = hn::IfThenElseZero(hn::Eq(v, v), v);
    return hn::Min(hn::Max(number, hn::Set(tag, -limit)), hn::Set(tag, limit));
  });
}

void to_halves(const float* x, size_t count, Half* out) {
  for_each_lane(count, [=](auto tag, size_t i) LOCKSTEP_INLINE {
    const hn::Rebind<hwy::float16_t, decltype(tag)> halves;
    hn::StoreU(hn::DemoteTo(halves, hn::LoadU(tag, x + i)), halves,
               reinterpret_cast<hwy::float16_t*>(out + i));
  });
}

bool all_finite(const float* x, size_t count) {
  // x - x is zero, unless x is infinite or NaN.
  return strided_sum(x, count, [](Floats v, Floats sum) { return hn::Add(sum, hn::Sub(v, v)); }) ==
         0;
}

float largest(const float* x, size_t count) {
  Floats most = broadcast(x[0]);
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) most = hn::Max(most, load(x + i));
  for (; i < count; ++i) most = hn::Max(most, broadcast(x[i]));
  return hn::GetLane(hn::MaxOfLanes(kFloats, most)) + 0.0f;
}

}  // namespace

void install(KernelTable& table) {
  install_quantise(table);
  install_quantised_matmul(table);
  install_codebook_matmul(table);
  install_float_matmul(table);
  install_bfloat_matmul(table);
  install_fp8_matmul(table);
  install_attention(table);
  install_int8_attention(table);
  install_index_scores(table);
  install_recurrence(table);
  install_probes(table);
  table.rms_norm = rms_norm;
  table.layer_norm = layer_norm;
  table.add = add;
  table.multiply_by = multiply_by;
  table.scale = scale;
  table.shift = shift;
  table.exp = exp_row;
  table.activate = activate;
  table.limit = limit;
  table.rotate = rotate;
  table.hadamard = hadamard;
  table.clamp = clamp;
  table.to_halves = to_halves;
  table.all_finite = all_finite;
  table.largest = largest;
}

}  // namespace lockstep::LOCKSTEP_ISA
