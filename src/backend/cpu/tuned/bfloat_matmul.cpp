// Bfloat16 panels times activations that are rounded to bfloat16.
//
// A product of two such values is exact in float32, and none is small enough to give a denormal. So
// vdpbf16ps, which is two fused multiply-adds that flush denormals, has the bits of a float matmul.
#include "backend/cpu/tuned/float_chain.h"
#include "backend/cpu/tuned/tuned.h"

namespace lockstep::LOCKSTEP_ISA {
namespace {

// definitions::round_to_bfloat.
HWY_INLINE void round_inputs(const float* x, size_t count, float* rounded) {
  for_each_lane(count, [&](auto tag, size_t i) LOCKSTEP_INLINE {
    const hn::RebindToUnsigned<decltype(tag)> words;
    const auto value = hn::LoadU(tag, x + i);
    const auto bits = hn::BitCast(words, value);
    const auto is_odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(words, 1));
    const auto raised = hn::Add(hn::Add(bits, hn::Set(words, 0x7FFF)), is_odd);
    const auto nearest = hn::BitCast(tag, hn::And(raised, hn::Set(words, 0xFFFF0000)));
    const auto is_tiny = hn::Lt(hn::Abs(nearest), hn::Set(tag, kSmallestBFloat));
    hn::StoreU(hn::IfThenElse(hn::Eq(value, value), hn::IfThenZeroElse(is_tiny, nearest), value),
               tag, rounded + i);
  });
}

void multiply_by_fma(Panels panels, size_t inputs, const Operand& x, size_t tokens, float* sums) {
  std::memset(sums, 0, panels.count * tokens * kPanelRows * sizeof(float));
  for (size_t input = 0; input < inputs; input += kChainInputs) {
    const size_t count = smaller(kChainInputs, inputs - input);
    for_each_tile<kChainTokens>(tokens, [&](size_t first, auto size) {
      HWY_ALIGN float rounded[kChainTokens][kChainInputs];
      for (size_t t = 0; t < size(); ++t)
        round_inputs(x.floats + (first + t) * x.float_stride + input, count, rounded[t]);
      for (size_t panel = 0; panel < panels.count; ++panel) {
        add_chain<BFloat, size()>(
            reinterpret_cast<const BFloat*>(panels[panel]) + input * kPanelRows, count, rounded[0],
            kChainInputs, sums + (panel * tokens + first) * kPanelRows);
      }
    });
  }
}

#if defined(__AVX512F__)

// The instruction takes the upper half of each word first, so that half gets the earlier input.
// These are written as assembly, since the file is compiled for CPUs that may lack them.
constexpr size_t kChainPairs = kChainInputs / 2;
using PairedWeights = int32_t[kChainPairs][kPanelRows];

HWY_INLINE void add_pair(Floats& sum, Ints weights, Ints inputs) {
  asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(weights.raw), "v"(inputs.raw));
}

HWY_INLINE void pair_weights(const BFloat* weights, size_t count, PairedWeights& paired) {
  // Indices of 16-bit words, where those from 32 are the earlier input's.
  const Ints low = hn::Mul(hn::Iota(kInts, 0), hn::Set(kInts, 0x10001));
  const Ints halves[2] = {hn::Add(low, hn::Set(kInts, 0x200000)),
                          hn::Add(low, hn::Set(kInts, 0x300010))};
  for (size_t i = 0; i < count; i += 2, weights += 2 * kPanelRows) {
    prefetch<2 * kPanelRows * sizeof(BFloat), CacheLevel::kL1>(weights, kPrefetchBytes / 2);
    LOCKSTEP_UNROLL
    for (size_t row = 0; row < kPanelRows; row += 2 * kLanes) {
      const __m512i earlier = _mm512_loadu_si512(weights + row);
      const __m512i later =
          i + 1 < count ? _mm512_loadu_si512(weights + kPanelRows + row) : _mm512_setzero_si512();
      for (size_t half = 0; half < 2; ++half) {
        _mm512_store_si512(&paired[i / 2][row + half * kLanes],
                           _mm512_permutex2var_epi16(later, halves[half].raw, earlier));
      }
    }
  }
}

HWY_INLINE void pair_inputs(const float* x, size_t count, int32_t* pairs) {
  const __m512i least = _mm512_set1_epi16(__builtin_bit_cast(int32_t, kSmallestBFloat) >> 16);
  for (size_t i = 0; i < count; i += 2 * kLanes) {
    const uint32_t present = _bzhi_u32(~0u, static_cast<uint32_t>(smaller(count - i, 2 * kLanes)));
    const __m512 first = _mm512_maskz_loadu_ps(static_cast<__mmask16>(present), x + i);
    const __m512 second = _mm512_maskz_loadu_ps(static_cast<__mmask16>(present >> 16), x + i + 16);
    __m512i rounded;
    asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(rounded) : "v"(first), "v"(second));
    const __mmask32 kept =
        _mm512_cmpge_epi16_mask(_mm512_and_si512(rounded, _mm512_set1_epi16(0x7FFF)), least);
    const __m512i flushed = _mm512_maskz_mov_epi16(kept, rounded);
    _mm512_store_si512(pairs + i / 2, _mm512_maskz_rol_epi32(0xFFFF, flushed, 16));
  }
}

// At each step, it asks for `fetch_step` more bytes of `later`, beyond those already `fetched`.
template <size_t kTokens>
HWY_NOINLINE void add_paired_chain(const PairedWeights& weights, size_t count, const float* x,
                                   size_t stride, float* sums, const BFloat* later, size_t fetched,
                                   size_t fetch_step) {
  HWY_ALIGN int32_t inputs[kTokens][kChainPairs];
  for (size_t t = 0; t < kTokens; ++t) pair_inputs(x + t * stride, count, inputs[t]);
  Chains<kTokens, kPanelVectors> chains;
  chains.clear();
  for (size_t pair = 0; 2 * pair < count; ++pair) {
    prefetch<1>(later, fetched + pair * fetch_step);
    Ints row[kPanelVectors];
    LOCKSTEP_UNROLL
    for (size_t v = 0; v < kPanelVectors; ++v) row[v] = hn::Load(kInts, &weights[pair][v * kLanes]);
    chains.for_each([&](Floats& chain, size_t t, size_t v) LOCKSTEP_INLINE {
      add_pair(chain, row[v], hn::Set(kInts, inputs[t][pair]));
    });
  }
  chains.for_each([&](Floats& chain, size_t t, size_t v) LOCKSTEP_INLINE {
    float* sum = sums + t * kPanelRows + v * kLanes;
    store(hn::Add(load(sum), chain), sum);
  });
}

void multiply_by_pairs(Panels panels, size_t inputs, const Operand& x, size_t tokens, float* sums) {
  if (tokens <= kFewTokens) return multiply_by_fma(panels, inputs, x, tokens, sums);
  std::memset(sums, 0, panels.count * tokens * kPanelRows * sizeof(float));
  // The tiles of tokens each fetch a share of the next chain's weights.
  const size_t fetch_step =
      smaller(64, sizeof(PairedWeights) / kChainPairs * kChainTokens / tokens);
  HWY_ALIGN PairedWeights paired;
  for (size_t panel = 0; panel < panels.count; ++panel, sums += tokens * kPanelRows) {
    for (size_t input = 0; input < inputs; input += kChainInputs) {
      const BFloat* weights = reinterpret_cast<const BFloat*>(panels[panel]) + input * kPanelRows;
      const size_t count = smaller(kChainInputs, inputs - input);
      pair_weights(weights, count, paired);
      size_t fetched = 0;
      for_each_tile<kChainTokens>(tokens, [&](size_t first, auto size) {
        add_paired_chain<size()>(paired, count, x.floats + first * x.float_stride + input,
                                 x.float_stride, sums + first * kPanelRows,
                                 weights + count * kPanelRows, fetched, fetch_step);
        fetched += kChainPairs * fetch_step;
      });
    }
  }
}

size_t probe_pairs(size_t steps) {
  Chains<kAccumulators / 2, 2> chains;
  chains.clear();
  const Ints zeros = hn::Zero(kInts);
  for (size_t step = 0; step < steps; ++step)
    chains.for_each([&](Floats& sum, size_t, size_t)
                        LOCKSTEP_INLINE { add_pair(sum, zeros, zeros); });
  return steps * kAccumulators * kLanes * 2;
}

#endif

}  // namespace

void install_bfloat_matmul(KernelTable& table) {
  table.multiply_bfloats = multiply_by_fma;
#if defined(__AVX512F__)
  if (table.tuning.uses_bfloat_dots) table.multiply_bfloats = multiply_by_pairs;
  table.probes.multiply_bfloats = probe_pairs;
#endif
}

}  // namespace lockstep::LOCKSTEP_ISA
