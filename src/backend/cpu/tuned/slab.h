// A slab is the part of a panel that meets one activation block. Unpacked, it has the same form for
// every weight type, so that all share the kernels for several tokens.
#pragma once

#include "backend/cpu/kernel_table.h"
#include "backend/cpu/tuned/byte_dot.h"
#include "base/function_ref.h"

namespace lockstep::LOCKSTEP_ISA {

inline constexpr size_t kSlabQuads = kBlockValues / 4;

// What a kernel has to know of a weight type.
struct SlabKind {
  Range range;
  size_t groups;  // one or two
  bool has_minimum;
};

struct alignas(64) Slab {
  int32_t quads[kSlabQuads][kPanelRows];  // as a Dot takes them
  float scales[2][kPanelRows];
  float minimums[2][kPanelRows];
};

// A slab's exact weights, for float activations.
struct alignas(64) SlabWeights {
  float values[kBlockValues][kPanelRows];
};

// How to read one weight type's panels.
struct SlabSource {
  void (*unpack)(const std::byte* panel, size_t index, Slab& slab);
  size_t slab_bytes;
  // Slabs do not read a block in order, so its bytes are asked for at least a whole block ahead.
  size_t prefetch_bytes;
};

// Asks for some slabs' worth of later weights, in equal shares. Asking for all of them at once
// would stall until most had come.
class Fetcher {
 public:
  HWY_INLINE Fetcher(const SlabSource& source, const std::byte* panel, size_t index,
                     size_t share_bytes, size_t slabs = 1)
      : at_(panel + index * source.slab_bytes),
        distance_(larger(source.prefetch_bytes, slabs * source.slab_bytes)),
        due_(distance_),
        end_(distance_ + slabs * source.slab_bytes),
        share_bytes_(share_bytes) {}

  HWY_INLINE void fetch_share() {
    for (due_ = smaller(end_, due_ + share_bytes_); distance_ < due_; distance_ += 64)
      prefetch<1>(at_, distance_);
  }

 private:
  const std::byte* at_;
  size_t distance_;
  size_t due_;
  size_t end_;
  size_t share_bytes_;
};

// Adds the products of several tokens to `sums`, for the kinds that the codebook types have.
template <SlabKind kKind>
void add_slabs_by_blocks(const SlabSource& source, Panels panels, size_t slabs, const Operand& x,
                         size_t tokens, float* sums);

// KernelTable::multiply_floats, where `widen` gives the exact weights of a panel's slab.
void multiply_widened(FunctionRef<void(const std::byte* panel, size_t index, SlabWeights&)> widen,
                      Panels panels, size_t inputs, const Operand& x, size_t tokens, float* sums);

// KernelTable::multiply_floats, for quantised weights.
void multiply_slabs_by_floats(SlabKind kind, const SlabSource& source, Panels panels, size_t inputs,
                              const Operand& x, size_t tokens, float* sums);
template <SlabKind kKind, const SlabSource& kSource>
void multiply_by_floats(Panels panels, size_t inputs, const Operand& x, size_t tokens,
                        float* sums) {
  multiply_slabs_by_floats(kKind, kSource, panels, inputs, x, tokens, sums);
}

}  // namespace lockstep::LOCKSTEP_ISA
