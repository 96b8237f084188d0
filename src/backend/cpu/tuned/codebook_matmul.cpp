// Panels of the codebook types times activations. One token takes its weights straight from the
// panel. For more, slabs are unpacked for the kernels that all types share.
//
// The codes of several slabs are read before any is looked up. Loading an index just after it was
// stored would stall, and cost a third of the speed.
#include <cstring>

#include "backend/cpu/tuned/codebook_readers.h"
#include "backend/cpu/tuned/slab.h"
#include "backend/cpu/tuned/tuned.h"

namespace lockstep::LOCKSTEP_ISA {
namespace {

constexpr size_t kBlockSlabs = 256 / kBlockValues;

template <class Block>
HWY_NOINLINE void unpack_codes(const std::byte* panel, size_t index, Slab& HWY_RESTRICT out) {
  const Block& block = reinterpret_cast<const Block*>(panel)[index / kBlockSlabs];
  SlabCodes codes[kPanelVectors];
  LOCKSTEP_NO_UNROLL
  for (size_t row = 0; row < kPanelRows; row += kLanes) {
    read_codes(block.strips[row / kStripRows], index % kBlockSlabs, row % kStripRows,
               codes[row / kLanes]);
  }
  LOCKSTEP_NO_UNROLL
  for (size_t row = 0; row < kPanelRows; row += kLanes) {
    const SlabReader<Block> slab(codes[row / kLanes]);
    LOCKSTEP_UNROLL
    for (size_t quad = 0; quad < kSlabQuads; ++quad)
      hn::Store(slab.weights(quad), kInts, &out.quads[quad][row]);
    const Floats block_scales = read_block_scales(block.strips[row / kStripRows], row % kStripRows);
    LOCKSTEP_UNROLL
    for (size_t group = 0; group < kKindOf<Block>.groups; ++group)
      store(slab.scales(group, block_scales), &out.scales[group][row]);
  }
}

template <class Block>
HWY_INLINE Floats add_codes(const SlabCodes& codes, Floats block_scales, const ActivationBlock& x,
                            Floats sums) {
  constexpr SlabKind kKind = kKindOf<Block>;
  constexpr size_t kSteps = kSlabQuads / kKind.groups;
  const SlabReader<Block> slab(codes);
  LOCKSTEP_UNROLL
  for (size_t group = 0; group < kKind.groups; ++group) {
    const int32_t offset = offset_of<kKind.range>(x, group);
    Dot<kKind.range> dot;
    dot.start(offset);
    LOCKSTEP_UNROLL
    for (size_t step = 0; step < kSteps; ++step)
      dot.add(slab.weights(group * kSteps + step), x.quants + group * kSteps * 4, step);
    const Floats scales = hn::Mul(slab.scales(group, block_scales), broadcast(x.scale));
    sums = hn::MulAdd(hn::ConvertTo(kFloats, dot.finish(offset)), scales, sums);
  }
  return sums;
}

// Adds a block to the sums of one token.
template <class Block>
HWY_NOINLINE void add_block(const Block& block, const ActivationBlock* x, size_t stride,
                            float* HWY_RESTRICT sums) {
  // Each slab of each vector fetches an equal share of the later weights.
  constexpr size_t kShare = sizeof(Block) / (kPanelVectors * kBlockSlabs);
  LOCKSTEP_NO_UNROLL
  for (size_t row = 0; row < kPanelRows; row += kLanes) {
    const auto& strip = block.strips[row / kStripRows];
    SlabCodes codes[kBlockSlabs];
    LOCKSTEP_NO_UNROLL
    for (size_t slab = 0; slab < kBlockSlabs; ++slab)
      read_codes(strip, slab, row % kStripRows, codes[slab]);
    const Floats block_scales = read_block_scales(strip, row % kStripRows);
    Floats held = load(sums + row);
    LOCKSTEP_NO_UNROLL
    for (size_t slab = 0; slab < kBlockSlabs; ++slab) {
      prefetch<kShare>(&block, kPrefetchBytes + (row / kLanes * kBlockSlabs + slab) * kShare);
      held = add_codes<Block>(codes[slab], block_scales, x[slab * stride], held);
    }
    store(held, sums + row);
  }
}

template <class Block>
constexpr SlabSource kCodesSource = {unpack_codes<Block>, sizeof(Block) / kBlockSlabs,
                                     sizeof(Block) + kPrefetchBytes / 2};

template <class Block>
void multiply_codes_by_blocks(Panels panels, size_t inputs, const Operand& x, size_t tokens,
                              float* sums) {
  const size_t slabs = inputs / kBlockValues;
  std::memset(sums, 0, panels.count * tokens * kPanelRows * sizeof(float));
  if (tokens > 1)
    return add_slabs_by_blocks<kKindOf<Block>>(kCodesSource<Block>, panels, slabs, x, tokens, sums);
  for (size_t panel = 0; panel < panels.count; ++panel) {
    const auto* block = reinterpret_cast<const Block*>(panels[panel]);
    for (size_t first = 0; first < slabs; first += kBlockSlabs, ++block)
      add_block(*block, x.blocks + first * x.block_stride, x.block_stride,
                sums + panel * kPanelRows);
  }
}

}  // namespace

void install_codebook_matmul(KernelTable& table) {
  for_each_weight_type([&]<class Stored, class Panel>(size_t type, Layouts<Stored, Panel>) {
    if constexpr (HasCodebook<Stored>) {
      table.multiply_blocks[type] = multiply_codes_by_blocks<Panel>;
      table.multiply_floats[type] = multiply_by_floats<kKindOf<Panel>, kCodesSource<Panel>>;
    }
  });
}

}  // namespace lockstep::LOCKSTEP_ISA
