// Panels of eight-bit floats times float activations. A few tokens decode the weights in registers.
// For more, a slab is decoded once, and stays in the L1 cache while they pass.
#include "backend/cpu/tuned/slab.h"
#include "backend/cpu/tuned/tuned.h"

namespace lockstep::LOCKSTEP_ISA {
namespace {

// The part of a panel's block that meets 32 inputs. The kernels serve every size of block.
struct Fp8Slab {
  const float* factors;
  const uint8_t* codes;  // [input][row]
};
using FindSlab = Fp8Slab (*)(const std::byte* panel, size_t index);

template <class Block>
Fp8Slab find_slab(const std::byte* panel, size_t index) {
  constexpr size_t kSlabs = Block::kValues / kBlockValues;
  const Block& block = reinterpret_cast<const Block*>(panel)[index / kSlabs];
  return {block.factors, reinterpret_cast<const uint8_t*>(&block.codes) +
                             index % kSlabs * kBlockValues * kPanelRows};
}

// Decodes kVectors of a slab's outputs, from `row` on.
template <size_t kVectors>
class Fp8Reader {
 public:
  HWY_INLINE Fp8Reader(Fp8Slab slab, size_t row) : codes_(slab.codes + row) {
    prefetch<kVectors * kLanes * sizeof(float)>(slab.factors + row, kPrefetchBytes);
    // The gain is a power of two, so the weights are the same whichever factor it goes to.
    LOCKSTEP_UNROLL
    for (size_t v = 0; v < kVectors; ++v)
      factors_[v] = hn::Mul(load(slab.factors + row + v * kLanes), broadcast(kE4M3Gain));
  }

  HWY_INLINE void read(size_t input, Floats (&weights)[kVectors]) const {
    const hn::Repartition<int16_t, IntTag> words;
    const hn::Half<decltype(words)> half;
    const hn::Rebind<int8_t, decltype(words)> bytes;
    const hn::Rebind<hwy::float16_t, FloatTag> halves;
    const auto* at = reinterpret_cast<const int8_t*>(codes_ + input * kPanelRows);
    prefetch<1>(at, kPrefetchBytes);
    LOCKSTEP_UNROLL
    for (size_t v = 0; v < kVectors; v += 2) {
      // Widening leaves a copy of the sign in the exponent's top bit, which the mask clears.
      const auto shifted =
          hn::ShiftLeft<7>(hn::PromoteTo(words, hn::LoadU(bytes, at + v * kLanes)));
      const auto bits = hn::And(shifted, hn::Set(words, static_cast<int16_t>(~0x4000)));
      const auto lower = hn::BitCast(halves, hn::LowerHalf(half, bits));
      const auto upper = hn::BitCast(halves, hn::UpperHalf(half, bits));
      weights[v] = hn::Mul(hn::PromoteTo(kFloats, lower), factors_[v]);
      weights[v + 1] = hn::Mul(hn::PromoteTo(kFloats, upper), factors_[v + 1]);
    }
  }

 private:
  const uint8_t* codes_;
  Floats factors_[kVectors];
};

// Adds the chain of the inputs from `first` up to `end` to the sums of kTokens.
template <size_t kTokens>
HWY_NOINLINE void add_fp8_chain(FindSlab find, const std::byte* panel, size_t first, size_t end,
                                const Operand& x, float* sums) {
  // The factors and the weights take a register each, beside the chains.
  constexpr size_t kVectors = tile_vectors(kTokens + 2, smaller(kPanelVectors, 8));
  // A call would spill the chains, so the slabs are found first.
  Fp8Slab slabs[kChainInputs / kBlockValues];
  for (size_t at = first; at < end; at += kBlockValues)
    slabs[(at - first) / kBlockValues] = find(panel, at / kBlockValues);

  LOCKSTEP_NO_UNROLL
  for (size_t row = 0; row < kPanelRows; row += kVectors * kLanes) {
    Chains<kTokens, kVectors> chains;
    chains.clear();
    for (size_t at = first; at < end; at += kBlockValues) {
      const Fp8Reader<kVectors> reader(slabs[(at - first) / kBlockValues], row);
      const size_t count = smaller(kBlockValues, end - at);
      for (size_t i = 0; i < count; ++i) {
        Floats weights[kVectors];
        reader.read(i, weights);
        chains.step([&](size_t v) LOCKSTEP_INLINE { return weights[v]; },
                    [&](size_t t)
                        LOCKSTEP_INLINE { return x.floats[t * x.float_stride + at + i]; });
      }
    }
    chains.for_each([&](Floats& chain, size_t token, size_t v) LOCKSTEP_INLINE {
      float* sum = sums + token * kPanelRows + row + v * kLanes;
      store(hn::Add(load(sum), chain), sum);
    });
  }
}

void widen_fp8_slab(Fp8Slab slab, SlabWeights& out) {
  constexpr size_t kVectors = 4;
  for (size_t row = 0; row < kPanelRows; row += kVectors * kLanes) {
    const Fp8Reader<kVectors> reader(slab, row);
    for (size_t i = 0; i < kBlockValues; ++i) {
      Floats weights[kVectors];
      reader.read(i, weights);
      LOCKSTEP_UNROLL
      for (size_t v = 0; v < kVectors; ++v) store(weights[v], &out.values[i][row + v * kLanes]);
    }
  }
}

HWY_NOINLINE void multiply_fp8(FindSlab find, Panels panels, size_t inputs, const Operand& x,
                               size_t tokens, float* sums) {
  if (tokens > kFewTokens) {
    const auto widen = [&](const std::byte* panel, size_t index, SlabWeights& out) {
      widen_fp8_slab(find(panel, index), out);
    };
    return multiply_widened(widen, panels, inputs, x, tokens, sums);
  }
  std::memset(sums, 0, panels.count * tokens * kPanelRows * sizeof(float));
  for (size_t panel = 0; panel < panels.count; ++panel) {
    for (size_t first = 0; first < inputs; first += kChainInputs) {
      with_count<kFewTokens>(tokens, [&](auto count) {
        add_fp8_chain<count()>(find, panels[panel], first, smaller(inputs, first + kChainInputs), x,
                               sums + panel * tokens * kPanelRows);
      });
    }
  }
}

template <size_t kInputs>
void multiply_fp8_by(Panels panels, size_t inputs, const Operand& x, size_t tokens, float* sums) {
  multiply_fp8(find_slab<Fp8Block<kInputs, kPanelRows>>, panels, inputs, x, tokens, sums);
}

}  // namespace

void install_fp8_matmul(KernelTable& table) {
  table.multiply_floats[static_cast<size_t>(WeightType::kFp8By32)] = multiply_fp8_by<32>;
  table.multiply_floats[static_cast<size_t>(WeightType::kFp8By128)] = multiply_fp8_by<128>;
}

}  // namespace lockstep::LOCKSTEP_ISA
