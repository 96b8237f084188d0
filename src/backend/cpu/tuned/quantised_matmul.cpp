// Quantised panels times int8 activations, a slab at a time. A few tokens take their weights
// straight from the panel. For more, the slabs are unpacked once, and stay in the L1 cache while
// the tokens pass.
#include "backend/cpu/tuned/lane_readers.h"
#include "backend/cpu/tuned/slab.h"
#include "backend/cpu/tuned/tuned.h"

namespace lockstep::LOCKSTEP_ISA {
namespace {

struct Factors {
  Floats scales;
  Floats minimums;
};

// The scale times the sum of the quants, in each of kGroups.
template <size_t kGroups>
HWY_INLINE Floats scaled_sum(const ActivationBlock& x, size_t group) {
  if (kGroups == 1) return broadcast(x.scaled_sum);
  return times(broadcast(x.scale),
               hn::ShiftRight<5>(hn::Neg(offset_total(x.halves_less_32[group]))));
}

// A tile of a panel's sums, which stay in memory unless `kInRegisters`.
template <size_t kTokens, size_t kVectors, bool kInRegisters>
struct HeldSums {
  HWY_INLINE explicit HeldSums(float* first) : sums(first) {
    if constexpr (kInRegisters)
      held.for_each([&](Floats& sum, size_t t, size_t v) LOCKSTEP_INLINE { sum = load(at(t, v)); });
  }
  // Replaces a vector of sums by `add(sums)`.
  template <class Add>
  HWY_INLINE void update(size_t token, size_t v, const Add& add) {
    if constexpr (kInRegisters) {
      held.sums[token][v] = add(held.sums[token][v]);
    } else {
      store(add(load(at(token, v))), at(token, v));
    }
  }
  HWY_INLINE void put_back() {
    if constexpr (kInRegisters)
      held.for_each([&](Floats& sum, size_t t, size_t v) LOCKSTEP_INLINE { store(sum, at(t, v)); });
  }
  [[nodiscard]] HWY_INLINE float* at(size_t token, size_t v) const {
    return sums + token * kPanelRows + v * kLanes;
  }

  float* sums;
  Chains<kTokens, kVectors> held;
};

// Multiplies one group of a block, for kVectors of outputs from `row`, by kTokens, and adds
// that to `sums`. Calls `fetch(quad)` before each step.
template <SlabKind kKind, size_t kTokens, size_t kVectors, class Block, class Fetch, class Sums>
HWY_INLINE void add_group(const Block& block, size_t group, size_t row, const ActivationBlock* x,
                          const Fetch& fetch, Sums& sums) {
  constexpr size_t kSteps = kSlabQuads / kKind.groups;
  const size_t part = group % kKind.groups;

  Dot<kKind.range> dots[kTokens][kVectors];
  LOCKSTEP_UNROLL
  for (size_t step = 0; step < kSteps; ++step) {
    fetch(group * kSteps + step);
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

  // An unpacked slab's scales are loaded where they are used, since its tiles fill the registers.
  constexpr bool kIsUnpacked = std::is_same_v<Block, Slab>;
  const auto read_factors = [&](size_t v) LOCKSTEP_INLINE {
    Factors factors = {read_scales(block, group, row + v * kLanes)};
    if constexpr (kKind.has_minimum)
      factors.minimums = read_minimums(block, group, row + v * kLanes);
    return factors;
  };
  Factors decoded[kVectors];
  LOCKSTEP_UNROLL
  for (size_t v = 0; !kIsUnpacked && kTokens > 1 && v < kVectors; ++v) decoded[v] = read_factors(v);

  LOCKSTEP_UNROLL
  for (size_t t = 0; t < kTokens; ++t) {
    const Floats token_scale = broadcast(x[t].scale);
    const Floats token_sum = scaled_sum<kKind.groups>(x[t], part);
    const int32_t offset = offset_of<kKind.range>(x[t], part);
    LOCKSTEP_UNROLL
    for (size_t v = 0; v < kVectors; ++v) {
      const Floats dot = hn::ConvertTo(kFloats, dots[t][v].finish(offset));
      sums.update(t, v, [&](Floats sum) LOCKSTEP_INLINE {
        const Factors factors = kIsUnpacked || kTokens == 1 ? read_factors(v) : decoded[v];
        sum = hn::MulAdd(dot, hn::Mul(factors.scales, token_scale), sum);
        return kKind.has_minimum ? hn::MulAdd(factors.minimums, token_sum, sum) : sum;
      });
    }
  }
}

template <SlabKind kKind, size_t kTokens, size_t kVectors, class Block, class Fetch, class Sums>
HWY_INLINE void add_rows(const Block& block, size_t slab, size_t row, const ActivationBlock* x,
                         const Fetch& fetch, Sums& sums) {
  add_group<kKind, kTokens, kVectors>(block, slab * kKind.groups, row, x, fetch, sums);
  if constexpr (kKind.groups == 2) {
    add_group<kKind, kTokens, kVectors>(block, slab * 2 + 1, row, x, fetch, sums);
  }
}

template <SlabKind kKind, class Block>
HWY_INLINE void unpack_rows(const Block& block, size_t slab, size_t row, Slab& out, size_t to) {
  Ints quads[kSlabQuads];
  LOCKSTEP_UNROLL
  for (size_t q = 0; q < kSlabQuads; ++q) {
    quads[q] = read_weights(block, slab * kSlabQuads + q, row);
  }
  LOCKSTEP_UNROLL
  for (size_t q = 0; q < kSlabQuads; ++q) hn::Store(quads[q], kInts, &out.quads[q][to]);
  LOCKSTEP_UNROLL
  for (size_t part = 0; part < kKind.groups; ++part) {
    const size_t group = slab * kKind.groups + part;
    store(read_scales(block, group, row), &out.scales[part][to]);
    if constexpr (kKind.has_minimum) {
      store(read_minimums(block, group, row), &out.minimums[part][to]);
    }
  }
}

template <class Block>
HWY_NOINLINE void unpack(const std::byte* panel, size_t index, Slab& HWY_RESTRICT out) {
  const Block& block = reinterpret_cast<const Block*>(panel)[index / kSlabsOf<Block>];
  with_count<kSlabsOf<Block>>(index % kSlabsOf<Block> + 1, [&](auto count) LOCKSTEP_INLINE {
    LOCKSTEP_NO_UNROLL
    for (size_t row = 0; row < kPanelRows; row += kLanes) {
      with_row(block, row, [&](const auto& part, size_t within) LOCKSTEP_INLINE {
        unpack_rows<kKindOf<Block>>(part, count() - 1, within, out, row);
      });
    }
  });
}

template <class Block>
constexpr SlabSource kSourceOf = {unpack<Block>, sizeof(Block) / kSlabsOf<Block>,
                                  larger(kPrefetchBytes, sizeof(Block) + kPrefetchBytes / 2)};

// With 32 wide registers, a tile has room for its sums beside its Dots. Then a run of slabs is
// unpacked at a time, and the sums stay in registers for all of it.
constexpr bool kHoldsSums = kLanes == 16;
constexpr size_t kRunSlabs = kHoldsSums ? 8 : 1;
template <Range kRange>
constexpr size_t kRunSums = kDotSums<kRange> / (kHoldsSums ? 2 : 1);

// Adds a run of slabs to the sums of kTokens. It also asks for the next tile's activations.
template <SlabKind kKind, size_t kTokens>
HWY_NOINLINE void add_run(const Slab* run, size_t slabs, const ActivationBlock* x, size_t stride,
                          float* HWY_RESTRICT sums, Fetcher& later) {
  constexpr size_t kVectors = tile_vectors(kTokens, 4, kRunSums<kKind.range>);
  Fetcher fetcher = later;
  LOCKSTEP_NO_UNROLL
  for (size_t row = 0; row < kPanelRows; row += kVectors * kLanes) {
    HeldSums<kTokens, kVectors, kHoldsSums> held(sums + row);
    const ActivationBlock* blocks = x;
    LOCKSTEP_NO_UNROLL
    for (const Slab* slab = run; slab < run + slabs; ++slab, blocks += stride) {
      fetcher.fetch_share();
      const auto fetch = [&](size_t quad) LOCKSTEP_INLINE {
        if (kHoldsSums && quad < kTokens) prefetch<1, CacheLevel::kL1>(blocks + kTokens + quad);
      };
      add_rows<kKind, kTokens, kVectors>(*slab, 0, row, blocks, fetch, held);
    }
    held.put_back();
  }
  later = fetcher;
}

template <SlabKind kKind>
HWY_NOINLINE void multiply_several(const SlabSource& source, Panels panels, size_t slabs,
                                   const Operand& x, size_t tokens, float* sums) {
  constexpr size_t kMost = kDotTokens<kKind.range>;
  // One share of the next run is asked for before each unpacking, and one in each pass over a slab.
  const size_t tiles = (tokens + kMost - 1) / kMost;
  const size_t passes = kPanelVectors / tile_vectors(tokens / tiles, 4, kRunSums<kKind.range>);
  const size_t share_bytes = source.slab_bytes / (1 + tiles * passes) + 1;
  Slab run[kRunSlabs];
  // A few tokens wait for memory, which comes fastest if it is read at an even pace.
  const size_t length = tokens <= kFewTokens ? 1 : kRunSlabs;
  for (size_t index = 0; index < slabs; index += length) {
    const size_t count = smaller(length, slabs - index);
    for (size_t panel = 0; panel < panels.count; ++panel) {
      Fetcher fetcher(source, panels[panel], index, share_bytes, count);
      for (size_t i = 0; i < count; ++i) {
        fetcher.fetch_share();
        source.unpack(panels[panel], index + i, run[i]);
      }
      for_each_tile<kMost>(tokens, [&](size_t first, auto size) LOCKSTEP_INLINE {
        if constexpr (!kHoldsSums) {
          prefetch<size() * sizeof(ActivationBlock)>(x.blocks + index * x.block_stride + first,
                                                     x.block_stride * sizeof(ActivationBlock));
        }
        add_run<kKind, size()>(run, count, x.blocks + index * x.block_stride + first,
                               x.block_stride, sums + (panel * tokens + first) * kPanelRows,
                               fetcher);
      });
    }
  }
}

// Adds a block, for a strip of outputs from `row`, to the sums of kTokens. Only packed integers
// may end after fewer `slabs` than a block has.
template <size_t kTokens, CacheLevel kLevel, class Block>
HWY_INLINE void add_strip(const Block& block, size_t slabs, size_t row, const ActivationBlock* x,
                          size_t stride, float* sums, size_t distance) {
  constexpr size_t kBytes = sizeof(Block) * kStripRows / kPanelRows;
  const auto* bytes = reinterpret_cast<const std::byte*>(&block) + row / kStripRows * kBytes;
  // Many requests at once are dropped, or stall, so they are spread over the quads.
  const auto fetch = [&](size_t quad) LOCKSTEP_INLINE {
    constexpr size_t kLines = (kBytes + 63) / 64;
    constexpr size_t kQuads = Block::kValues / 4;
    LOCKSTEP_UNROLL
    for (size_t line = quad * kLines / kQuads; line < (quad + 1) * kLines / kQuads; ++line) {
      prefetch<1, kLevel>(bytes + 64 * line, distance);
    }
  };
  constexpr size_t kVectors = kStripRows / kLanes;
  // Registers have room for the sums of one token, or for one vector of each token's.
  HeldSums<kTokens, kVectors, kTokens == 1 || kVectors == 1> held(sums + row);
  with_row(block, row, [&](const auto& part, size_t within) LOCKSTEP_INLINE {
    LOCKSTEP_UNROLL
    for (size_t slab = 0; slab < kSlabsOf<Block>; ++slab, x += stride) {
      if (!kHasStrips<Block> && slab == slabs) break;
      add_rows<kKindOf<Block>, kTokens, kVectors>(part, slab, within, x, fetch, held);
    }
  });
  held.put_back();
}

// With kIsWhole, the compiler knows that every row of the panels is wanted.
template <size_t kTokens, class Block, CacheLevel kLevel, bool kIsWhole>
HWY_NOINLINE void multiply_few(Panels panels, size_t slabs, const Operand& x,
                               float* HWY_RESTRICT sums) {
  const size_t first_row = kIsWhole ? 0 : panels.first_row;
  const size_t end_row = kIsWhole ? kPanelRows : panels.end_row;
  // The panels take turns, with as many rows as lie together. A strip is not quite read in order.
  constexpr size_t kTurnRows = kHasStrips<Block> ? kStripRows : kPanelRows;
  const size_t strip_share = kFetchesFar ? 2 * panels.count : 4;
  const size_t lead = kPrefetchBytes / (kHasStrips<Block> ? strip_share : panels.count);
  // Where only some strips are wanted, the next to be read are those of the next block.
  const bool is_whole = end_row - first_row == kPanelRows;
  const size_t distance =
      is_whole ? lead + (kHasStrips<Block> ? sizeof(Block) * kStripRows / kPanelRows : 0)
               : sizeof(Block);
  const ActivationBlock* blocks = x.blocks;
  const size_t stride = x.block_stride;
  for (size_t first = 0; first < slabs; first += kSlabsOf<Block>) {
    for (size_t turn = first_row; turn < end_row; turn += kTurnRows) {
      for (size_t panel = 0; panel < panels.count; ++panel) {
        const Block& block = reinterpret_cast<const Block*>(panels[panel])[first / kSlabsOf<Block>];
        const size_t end = kHasStrips<Block> ? turn + kTurnRows : end_row;
        LOCKSTEP_NO_UNROLL
        for (size_t row = turn; row < end; row += kStripRows) {
          add_strip<kTokens, kLevel>(block, slabs - first, row, blocks + first * stride, stride,
                                     sums + panel * kTokens * kPanelRows, distance);
        }
      }
    }
  }
}

// Where a strip is one vector, registers hold the Dots and the sums of twice as many tokens. With
// 16 registers, decoding a strip's scales leaves room for fewer. Blocks with two groups have twice
// the scales to decode, so unpacking them pays sooner.
template <class Block>
constexpr size_t kDirectTokens = kStripRows == kLanes
                                     ? (Block::kGroupValues == kBlockValues ? 8 : 6)
                                 : kLanes == 8 && kHasStrips<Block> ? 3
                                                                    : kFewTokens;

template <class Block, class... Others>
constexpr bool kIsAmong = (std::is_same_v<Block, Others> || ...);

// Each count of tokens is a large piece of code, so the rarer a type is, the fewer it has.
template <class Block>
constexpr size_t kFewTokensOf =
    kIsAmong<Block, InPanel<Q8_0Block>, InPanel<Q4_0Block>, Strips<Q4_KBlock>, Strips<Q6_KBlock>>
        ? kDirectTokens<Block>
    : kIsAmong<Block, InPanel<Q5_0Block>, Strips<Q5_KBlock>, Strips<IQ4_XSBlock>,
               InPanel<MXFP4Block>, Int4Block<128, BFloat, kPanelRows>>
        ? smaller(kDirectTokens<Block>, kFewTokens)
        : 1;

template <class Block, CacheLevel kLevel = CacheLevel::kL2>
void multiply_blocks(Panels panels, size_t inputs, const Operand& x, size_t tokens, float* sums) {
  const size_t slabs = (inputs + kBlockValues - 1) / kBlockValues;
  std::memset(sums, 0, panels.count * tokens * kPanelRows * sizeof(float));
  if (tokens > kFewTokensOf<Block>)
    return multiply_several<kKindOf<Block>>(kSourceOf<Block>, panels, slabs, x, tokens, sums);
  // Small blocks that are fetched from afar into the L2 cache come fastest in one stream.
  const bool is_one_stream = kFetchesFar && !kHasStrips<Block> && kLevel == CacheLevel::kL2;
  const size_t streams = is_one_stream ? 1 : panels.count;
  for (size_t first = 0; first < panels.count; first += streams) {
    const Panels part = {panels[first], streams, panels.stride, panels.first_row, panels.end_row};
    float* own = sums + first * tokens * kPanelRows;
    if (tokens == 1 && part.end_row - part.first_row == kPanelRows) {
      multiply_few<1, Block, kLevel, true>(part, slabs, x, own);
      continue;
    }
    with_count<kFewTokensOf<Block>>(tokens, [&](auto count) {
      multiply_few<count(), Block, kLevel, false>(part, slabs, x, own);
    });
  }
}

}  // namespace

template <SlabKind kKind>
void add_slabs_by_blocks(const SlabSource& source, Panels panels, size_t slabs, const Operand& x,
                         size_t tokens, float* sums) {
  multiply_several<kKind>(source, panels, slabs, x, tokens, sums);
}
using AddSlabs = void(const SlabSource&, Panels, size_t, const Operand&, size_t, float*);
template AddSlabs add_slabs_by_blocks<SlabKind{Range::kAround16, 1, false}>;
template AddSlabs add_slabs_by_blocks<SlabKind{Range::kAround32, 2, false}>;
template AddSlabs add_slabs_by_blocks<SlabKind{Range::kAround64, 2, false}>;
template AddSlabs add_slabs_by_blocks<SlabKind{Range::kByte, 1, false}>;

void install_quantised_matmul(KernelTable& table) {
  for_each_weight_type([&]<class Stored, class Panel>(size_t type, Layouts<Stored, Panel>) {
    if constexpr (IsQuantised<Panel> && !HasCodebook<Stored>) {
      table.multiply_blocks[type] = multiply_blocks<Panel>;
      table.multiply_floats[type] = multiply_by_floats<kKindOf<Panel>, kSourceOf<Panel>>;
      // Only strips lie together in memory, so only they can be read apart at full speed.
      if (kHasStrips<Panel>) table.strip_tokens[type] = kFewTokensOf<Panel>;
      // The CPUs that gain by it all have the widest kernels.
      if constexpr (kFetchesFar) {
        if (table.tuning.few_token_prefetch == CacheLevel::kL1)
          table.multiply_blocks[type] = multiply_blocks<Panel, CacheLevel::kL1>;
      }
    }
  });
}

}  // namespace lockstep::LOCKSTEP_ISA
