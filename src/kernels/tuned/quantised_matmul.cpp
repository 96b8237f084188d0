// Quantised panels times int8 activations, a slab at a time. One token takes its weights straight
// from the panel. For more, the slab is unpacked once, and stays in the L1 cache while they pass.
#include "kernels/tuned/lane_readers.h"
#include "kernels/tuned/slab.h"
#include "kernels/tuned/tuned.h"

namespace lockstep::LOCKSTEP_ISA {
namespace {

template <class Block>
constexpr SlabKind kKindOf = {kRangeOf<Block>, kBlockValues / Block::kGroupValues,
                              HasMinimum<Block>};
template <class Block>
constexpr size_t kSlabsOf = Block::kValues / kBlockValues;

// The scale times the sum of the quants, in each of kGroups.
template <size_t kGroups>
HWY_INLINE Floats scaled_sum(const ActivationBlock& x, size_t group) {
  if (kGroups == 1) return broadcast(x.scaled_sum);
  return times(broadcast(x.scale),
               hn::ShiftRight<5>(hn::Neg(offset_total(x.halves_less_32[group]))));
}

// Adds one group of a block, for kVectors of outputs from `row`, to the sums of kTokens.
template <SlabKind kKind, size_t kTokens, size_t kVectors, class Block>
HWY_INLINE void add_group(const Block& block, size_t group, size_t row, const ActivationBlock* x,
                          float* sums) {
  constexpr size_t kSteps = kSlabQuads / kKind.groups;
  const size_t part = group % kKind.groups;

  Dot<kKind.range> dots[kTokens][kVectors];
  LOCKSTEP_UNROLL
  for (size_t step = 0; step < kSteps; ++step) {
    Ints weights[kVectors];
    LOCKSTEP_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      weights[v] = read_weights(block, group * kSteps + step, row + v * kLanes);
    }
    LOCKSTEP_UNROLL
    for (size_t t = 0; t < kTokens; ++t) {
      LOCKSTEP_UNROLL
      for (size_t v = 0; v < kVectors; ++v) {
        if (step == 0) dots[t][v].start(offset_of<kKind.range>(x[t], part));
        dots[t][v].add(weights[v], x[t].quants + part * kSteps * 4, step);
      }
    }
    if (kTokens > 1) asm("" ::: "memory");  // a load that is kept for a later step spills a sum
  }

  LOCKSTEP_UNROLL
  for (size_t t = 0; t < kTokens; ++t) {
    const Floats token_scale = broadcast(x[t].scale);
    const Floats token_sum = scaled_sum<kKind.groups>(x[t], part);
    const int32_t offset = offset_of<kKind.range>(x[t], part);
    LOCKSTEP_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      const size_t first = row + v * kLanes;
      float* at = sums + t * kPanelRows + first;
      const Floats dot = hn::ConvertTo(kFloats, dots[t][v].finish(offset));
      Floats sum =
          hn::MulAdd(dot, hn::Mul(read_scales(block, group, first), token_scale), load(at));
      if constexpr (kKind.has_minimum) {
        sum = hn::MulAdd(read_minimums(block, group, first), token_sum, sum);
      }
      store(sum, at);
    }
  }
}

template <SlabKind kKind, size_t kTokens, size_t kVectors, class Block>
HWY_INLINE void add_slab(const Block& block, size_t slab, const ActivationBlock* x, float* sums) {
  LOCKSTEP_NO_UNROLL
  for (size_t row = 0; row < kPanelRows; row += kVectors * kLanes) {
    add_group<kKind, kTokens, kVectors>(block, slab * kKind.groups, row, x, sums);
    if constexpr (kKind.groups == 2) {
      add_group<kKind, kTokens, kVectors>(block, slab * 2 + 1, row, x, sums);
    }
  }
}

// Calls `work(block, slab within it)` for the panel's slab `index`, with that as a constant, and
// asks for later weights. A block of several slabs is not read in order, so they are a block ahead.
template <class Block, class Work>
HWY_INLINE void with_slab(const std::byte* panel, size_t index, const Work& work) {
  constexpr size_t kSlabBytes = sizeof(Block) / kSlabsOf<Block>;
  prefetch<kSlabBytes>(panel + index * kSlabBytes, larger(kPrefetchBytes, sizeof(Block)));
  const Block& block = reinterpret_cast<const Block*>(panel)[index / kSlabsOf<Block>];
  with_count<kSlabsOf<Block>>(index % kSlabsOf<Block> + 1,
                              [&](auto count) LOCKSTEP_INLINE { work(block, count() - 1); });
}

template <class Block>
HWY_NOINLINE void unpack(const std::byte* panel, size_t index, Slab& HWY_RESTRICT out) {
  constexpr SlabKind kKind = kKindOf<Block>;
  with_slab<Block>(panel, index, [&](const Block& block, size_t slab) LOCKSTEP_INLINE {
    LOCKSTEP_NO_UNROLL
    for (size_t row = 0; row < kPanelRows; row += kLanes) {
      Ints quads[kSlabQuads];
      LOCKSTEP_UNROLL
      for (size_t q = 0; q < kSlabQuads; ++q)
        quads[q] = read_weights(block, slab * kSlabQuads + q, row);
      LOCKSTEP_UNROLL
      for (size_t q = 0; q < kSlabQuads; ++q) hn::Store(quads[q], kInts, &out.quads[q][row]);
      LOCKSTEP_UNROLL
      for (size_t part = 0; part < kKind.groups; ++part) {
        const size_t group = slab * kKind.groups + part;
        store(read_scales(block, group, row), &out.scales[part][row]);
        if constexpr (kKind.has_minimum) {
          store(read_minimums(block, group, row), &out.minimums[part][row]);
        }
      }
    }
  });
}

template <SlabKind kKind, size_t kTokens>
HWY_NOINLINE void add_unpacked(const Slab& slab, const ActivationBlock* x, float* sums) {
  // Full bytes need more registers for each step on AVX2.
  constexpr size_t kRoom = kKind.range == Range::kByte && kOffsetsArePairs ? kTokens + 2 : kTokens;
  add_slab<kKind, kTokens, tile_vectors(kRoom, 4)>(slab, 0, x, sums);
}

template <SlabKind kKind>
HWY_NOINLINE void multiply_several(Unpack unpack_slab, const std::byte* panel, size_t slabs,
                                   const Operand& x, size_t tokens, float* sums) {
  constexpr size_t kMost = kKind.range == Range::kByte && kOffsetsArePairs ? 4 : kDotTokens;
  Slab slab;
  const ActivationBlock* blocks = x.blocks;
  for (size_t index = 0; index < slabs; ++index, blocks += x.block_stride) {
    unpack_slab(panel, index, slab);
    for_each_tile<kMost>(tokens, [&](size_t first, auto count) LOCKSTEP_INLINE {
      prefetch<count() * sizeof(ActivationBlock)>(blocks + first,
                                                  x.block_stride * sizeof(ActivationBlock));
      add_unpacked<kKind, count()>(slab, blocks + first, sums + first * kPanelRows);
    });
  }
}

template <class Block>
void multiply_blocks(const std::byte* panel, size_t inputs, const Operand& x, size_t tokens,
                     float* sums) {
  const size_t slabs = (inputs + kBlockValues - 1) / kBlockValues;
  std::memset(sums, 0, tokens * kPanelRows * sizeof(float));
  if (tokens > 1) {
    return multiply_several<kKindOf<Block>>(unpack<Block>, panel, slabs, x, tokens, sums);
  }
  for (size_t index = 0; index < slabs; ++index) {
    with_slab<Block>(panel, index, [&](const Block& block, size_t slab) LOCKSTEP_INLINE {
      add_slab<kKindOf<Block>, 1, 2>(block, slab, x.blocks + index * x.block_stride, sums);
    });
  }
}

template <class Block>
void multiply_floats(const std::byte* panel, size_t inputs, const Operand& x, size_t tokens,
                     float* sums) {
  multiply_slabs_by_floats(kKindOf<Block>, unpack<Block>, panel, inputs, x, tokens, sums);
}

}  // namespace

void install_quantised_matmul(KernelTable& table) {
  for_each_weight_type([&]<class Stored, class Panel>(size_t type, Layouts<Stored, Panel>) {
    if constexpr (Panel::kValues > 1) {
      table.multiply_blocks[type] = multiply_blocks<Panel>;
      table.multiply_floats[type] = multiply_floats<Panel>;
    }
  });
}

}  // namespace lockstep::LOCKSTEP_ISA
