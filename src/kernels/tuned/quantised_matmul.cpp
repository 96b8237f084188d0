// Quantised panels times int8 activations. One loop serves every type and number of tokens: it
// streams the panel once for each few tokens, with their integer sums in registers.
#include "kernels/tuned/byte_dot.h"
#include "kernels/tuned/tuned.h"

namespace lockstep::LOCKSTEP_ISA {
namespace {

// Bits `shift` and up of each byte, under `mask`.
HWY_INLINE Ints bits_of(Ints quads, size_t shift, int32_t mask) {
  const Ints shifted = hn::ShiftRightSame(quads, static_cast<int>(shift));
  return hn::And(shifted, hn::Set(kInts, mask * 0x01010101));
}

// A format reads a block for the outputs from `row`. Its `quad` counts inputs in fours, and its
// `group` in runs that share a scale.

struct Q8_0 {
  using Block = Q8_0Block<kPanelRows>;
  static constexpr Range kRange = Range::kSignedByte;

  static HWY_INLINE Ints weights(const Block& block, size_t quad, size_t row) {
    return load_quads(&block.quants.words[quad][row]);
  }
  static HWY_INLINE Floats scales(const Block& block, size_t /*group*/, size_t row) {
    return load(&block.scales[row]);
  }
  static HWY_INLINE int32_t offset(const ActivationBlock& x, size_t /*group*/) {
    return x.sum_times_minus_128;
  }
};

struct Q4_0 {
  using Block = Q4_0Block<kPanelRows>;
  static constexpr Range kRange = Range::kNibble;

  static HWY_INLINE Ints weights(const Block& block, size_t quad, size_t row) {
    return bits_of(load_quads(&block.nibbles.words[quad % 4][row]), quad / 4 * 4, 15);
  }
  static HWY_INLINE Floats scales(const Block& block, size_t /*group*/, size_t row) {
    return load(&block.scales[row]);
  }
  static HWY_INLINE int32_t offset(const ActivationBlock& x, size_t /*group*/) {
    return x.sum_times_minus_8;
  }
};

struct Q6_K {
  using Block = Q6_KBlock<kPanelRows>;
  static constexpr Range kRange = Range::kBelow128;

  static HWY_INLINE Ints weights(const Block& block, size_t quad, size_t row) {
    const size_t half = quad / 32;
    const size_t j = quad % 32;
    const Ints low = load_quads(&block.low.words[half * 16 + j % 16][row]);
    const Ints high = load_quads(&block.high.words[half * 8 + j % 8][row]);
    return hn::Or(bits_of(low, j / 16 * 4, 15), hn::ShiftLeft<4>(bits_of(high, j / 8 * 2, 3)));
  }
  static HWY_INLINE Floats scales(const Block& block, size_t group, size_t row) {
    return hn::Mul(load(&block.scales[row]), load(&block.group_scales.words[group][row]));
  }
  static HWY_INLINE int32_t offset(const ActivationBlock& x, size_t group) {
    return x.half_sums_times_minus_32[group % 2];
  }
};

// Adds one group of a block, for kVectors of outputs from `row`, to the sums of kTokens.
template <class Format, size_t kTokens, size_t kVectors>
HWY_INLINE void add_group(const typename Format::Block& block, size_t group, size_t row,
                          const ActivationBlock* x, size_t stride, float* sums) {
  constexpr size_t kSteps = Format::Block::kGroupValues / 4;
  using Sum = Dot<Format::kRange>;
  const size_t first_value = group * Format::Block::kGroupValues % kBlockValues;

  Sum dots[kTokens][kVectors];
  LOCKSTEP_UNROLL
  for (size_t step = 0; step < kSteps; ++step) {
    Ints weights[kVectors];
    LOCKSTEP_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      weights[v] = Sum::prepare(Format::weights(block, group * kSteps + step, row + v * kLanes));
    }
    LOCKSTEP_UNROLL
    for (size_t t = 0; t < kTokens; ++t) {
      LOCKSTEP_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        if (step == 0) dots[t][v].start(Format::offset(x[t * stride], group));
        dots[t][v].add(weights[v], x[t * stride].quants + first_value, step);
      }
    }
    asm("" ::: "memory");  // a load that is kept for a later step would spill a sum
  }

  Floats scales[kVectors];
  LOCKSTEP_UNROLL
  for (size_t v = 0; v < kVectors; ++v) scales[v] = Format::scales(block, group, row + v * kLanes);
  LOCKSTEP_UNROLL
  for (size_t t = 0; t < kTokens; ++t) {
    const Floats token_scale = broadcast(x[t * stride].scale);
    const int32_t offset = Format::offset(x[t * stride], group);
    LOCKSTEP_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      float* sum = sums + t * kPanelRows + row + v * kLanes;
      const Floats dot = hn::ConvertTo(kFloats, dots[t][v].finish(offset));
      store(hn::MulAdd(dot, hn::Mul(scales[v], token_scale), load(sum)), sum);
    }
  }
}

template <class Format, size_t kTokens>
HWY_NOINLINE void multiply_tile(const typename Format::Block* panel, size_t inputs,
                                const ActivationBlock* x, size_t stride, float* sums) {
  using Block = typename Format::Block;
  constexpr size_t kGroups = Block::kValues / Block::kGroupValues;
  constexpr size_t kGroupBytes = sizeof(Block) / kGroups;
  constexpr size_t kVectors = tile_vectors(kTokens, 4);
  // A block of several groups is not read in order, so all of it is fetched a block ahead.
  constexpr size_t kAhead = larger(kPrefetchBytes, sizeof(Block));

  for (size_t i = 0; i < kTokens * kPanelRows; i += kLanes) store(hn::Zero(kFloats), sums + i);
  for (size_t first = 0; first < inputs; first += Block::kValues, ++panel) {
    LOCKSTEP_UNROLL
    for (size_t group = 0; group < kGroups; ++group) {
      prefetch<kGroupBytes, kAhead>(reinterpret_cast<const std::byte*>(panel) +
                                    group * kGroupBytes);
      const ActivationBlock* block = x + (first + group * Block::kGroupValues) / kBlockValues;
      for (size_t row = 0; row < kPanelRows; row += kVectors * kLanes) {
        add_group<Format, kTokens, kVectors>(*panel, group, row, block, stride, sums);
      }
    }
  }
}

template <class Format>
void multiply(const std::byte* panel, size_t inputs, const Operand& x, size_t tokens, float* sums) {
  for_each_tile<kDotTokens>(tokens, [&](size_t first, auto count) {
    multiply_tile<Format, count()>(reinterpret_cast<const typename Format::Block*>(panel), inputs,
                                   x.blocks + first * x.block_stride, x.block_stride,
                                   sums + first * kPanelRows);
  });
}

HWY_INLINE void quantise_block(const float* x, ActivationBlock& block) {
  constexpr size_t kVectors = kBlockValues / kLanes;
  // A magnitude's bits are in its order, with infinity and NaN on top.
  Ints largest_bits = hn::Zero(kInts);
  LOCKSTEP_UNROLL
  for (size_t v = 0; v < kVectors; ++v) {
    largest_bits = hn::Max(largest_bits, hn::BitCast(kInts, hn::Abs(load(x + v * kLanes))));
  }
  const float largest = hn::GetLane(hn::BitCast(kFloats, hn::MaxOfLanes(kInts, largest_bits)));
  if (!(largest >= kSmallestActivation && largest <= __FLT_MAX__)) {
    block = {.scale = largest < kSmallestActivation ? 0.0f : __builtin_nanf("")};
    return;
  }

  const Floats inverse = broadcast(127 / largest);
  const Floats shift = broadcast(kRoundingShift);
  const hn::Rebind<int8_t, IntTag> bytes;
  Ints sums = hn::Zero(kInts);  // the second half's sum times 2^16, plus the first half's
  LOCKSTEP_UNROLL
  for (size_t v = 0; v < kVectors; ++v) {
    const Floats shifted = hn::Add(hn::Mul(load(x + v * kLanes), inverse), shift);
    const Ints quants = hn::Sub(hn::BitCast(kInts, shifted), hn::BitCast(kInts, shift));
    hn::StoreU(hn::DemoteTo(bytes, quants), bytes, block.quants + v * kLanes);
    sums = hn::Add(sums, v < kVectors / 2 ? quants : hn::ShiftLeft<16>(quants));
  }
  const int32_t both = hn::GetLane(hn::SumOfLanes(kInts, sums));
  const int32_t first_half = static_cast<int16_t>(both);
  const int32_t second_half = (both - first_half) >> 16;
  block.scale = largest / 127;
  block.sum_times_minus_8 = -8 * (first_half + second_half);
  block.sum_times_minus_128 = -128 * (first_half + second_half);
  block.half_sums_times_minus_32[0] = -32 * first_half;
  block.half_sums_times_minus_32[1] = -32 * second_half;
}

void quantise(const float* x, size_t count, ActivationBlock* blocks) {
  for (; count >= kBlockValues; count -= kBlockValues, x += kBlockValues) {
    quantise_block(x, *blocks++);
  }
  if (count == 0) return;
  float padded[kBlockValues] = {};
  std::memcpy(padded, x, count * sizeof(float));
  quantise_block(padded, *blocks);
}

}  // namespace

void install_quantised_matmul(KernelTable& table) {
  table.quantise = quantise;
  table.multiply[static_cast<size_t>(WeightType::kQ8_0)] = multiply<Q8_0>;
  table.multiply[static_cast<size_t>(WeightType::kQ4_0)] = multiply<Q4_0>;
  table.multiply[static_cast<size_t>(WeightType::kQ6_K)] = multiply<Q6_K>;
}

}  // namespace lockstep::LOCKSTEP_ISA
