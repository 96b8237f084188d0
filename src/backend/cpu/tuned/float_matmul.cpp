// Panels times float activations.
#include "backend/cpu/tuned/float_chain.h"
#include "backend/cpu/tuned/slab.h"
#include "backend/cpu/tuned/tuned.h"

namespace lockstep::LOCKSTEP_ISA {
namespace {

template <class T>
void multiply(Panels panels, size_t inputs, const Operand& x, size_t tokens, float* sums) {
  std::memset(sums, 0, panels.count * tokens * kPanelRows * sizeof(float));
  for (size_t input = 0; input < inputs; input += kChainInputs) {
    for (size_t panel = 0; panel < panels.count; ++panel) {
      for_each_tile<kChainTokens>(tokens, [&](size_t first, auto count) {
        add_chain<T, count()>(reinterpret_cast<const T*>(panels[panel]) + input * kPanelRows,
                              smaller(kChainInputs, inputs - input),
                              x.floats + first * x.float_stride + input, x.float_stride,
                              sums + (panel * tokens + first) * kPanelRows);
      });
    }
  }
}

// Gives each weight its exact value.
void widen_slab(SlabKind kind, const Slab& slab, SlabWeights& out, Fetcher& fetcher) {
  const Ints zero_points = hn::Set(kInts, zero_point_of(kind.range) * 0x01010101u);
  const hn::Repartition<int8_t, IntTag> bytes;
  for (size_t quad = 0; quad < kSlabQuads; ++quad) {
    fetcher.fetch_share();
    const size_t group = quad * kind.groups / kSlabQuads;
    for (size_t row = 0; row < kPanelRows; row += kLanes) {
      const Ints quads =
          hn::BitCast(kInts, hn::Sub(hn::BitCast(bytes, hn::Load(kInts, &slab.quads[quad][row])),
                                     hn::BitCast(bytes, zero_points)));
      const Floats scales = load(&slab.scales[group][row]);
      // Adding a negative zero changes nothing. A minimum is added to a product that is exact.
      const Floats minimums =
          kind.has_minimum ? load(&slab.minimums[group][row]) : broadcast(-0.0f);
      LOCKSTEP_UNROLL
      for (int i = 0; i < 4; ++i) {
        const Ints quants = hn::ShiftRight<24>(hn::ShiftLeftSame(quads, 24 - 8 * i));
        store(hn::MulAdd(scales, hn::ConvertTo(kFloats, quants), minimums),
              &out.values[4 * quad + i][row]);
      }
    }
  }
}

// Takes `count` more inputs into the chains of kTokens.
template <size_t kTokens>
HWY_NOINLINE void continue_chains(const SlabWeights& weights, size_t count, const float* x,
                                  size_t stride, float* held) {
  constexpr size_t kVectors = tile_vectors(kTokens, kPanelVectors);
  for (size_t row = 0; row < kPanelRows; row += kVectors * kLanes) {
    Chains<kTokens, kVectors> chains;
    chains.for_each([&](Floats& chain, size_t token, size_t v) LOCKSTEP_INLINE {
      chain = load(held + token * kPanelRows + row + v * kLanes);
    });
    for (size_t i = 0; i < count; ++i) {
      chains.step([&](size_t v)
                      LOCKSTEP_INLINE { return load(&weights.values[i][row + v * kLanes]); },
                  [&](size_t token) LOCKSTEP_INLINE { return x[token * stride + i]; });
    }
    chains.for_each([&](Floats& chain, size_t token, size_t v) LOCKSTEP_INLINE {
      store(chain, held + token * kPanelRows + row + v * kLanes);
    });
  }
}

}  // namespace

void multiply_widened(FunctionRef<void(const std::byte* panel, size_t index, SlabWeights&)> widen,
                      Panels panels, size_t inputs, const Operand& x, size_t tokens, float* sums) {
  SlabWeights weights;
  HWY_ALIGN float chains[kTileTokens * kPanelRows];
  const size_t count = panels.count * tokens * kPanelRows;
  std::memset(sums, 0, count * sizeof(float));
  for (size_t chain = 0; chain < inputs; chain += kChainInputs) {
    std::memset(chains, 0, count * sizeof(float));
    for (size_t at = chain; at < smaller(inputs, chain + kChainInputs); at += kBlockValues) {
      for (size_t panel = 0; panel < panels.count; ++panel) {
        widen(panels[panel], at / kBlockValues, weights);
        for_each_tile<kChainTokens>(tokens, [&](size_t first, auto size) {
          continue_chains<size()>(weights, smaller(kBlockValues, inputs - at),
                                  x.floats + first * x.float_stride + at, x.float_stride,
                                  chains + (panel * tokens + first) * kPanelRows);
        });
      }
    }
    for (size_t i = 0; i < count; i += kLanes)
      store(hn::Add(load(sums + i), load(chains + i)), sums + i);
  }
}

void multiply_slabs_by_floats(SlabKind kind, const SlabSource& source, Panels panels, size_t inputs,
                              const Operand& x, size_t tokens, float* sums) {
  const auto widen = [&](const std::byte* panel, size_t index, SlabWeights& weights) {
    Slab slab;
    source.unpack(panel, index, slab);
    Fetcher fetcher(source, panel, index, source.slab_bytes / kSlabQuads);
    widen_slab(kind, slab, weights, fetcher);
  };
  multiply_widened(widen, panels, inputs, x, tokens, sums);
}

void install_float_matmul(KernelTable& table) {
  table.multiply_floats[static_cast<size_t>(WeightType::kF32)] = multiply<float>;
  table.multiply_floats[static_cast<size_t>(WeightType::kF16)] = multiply<Half>;
  table.multiply_floats[static_cast<size_t>(WeightType::kBF16)] = multiply<BFloat>;
}

}  // namespace lockstep::LOCKSTEP_ISA
