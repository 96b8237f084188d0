// A slab is the part of a panel that meets one activation block. Unpacked, it has the same form for
// every weight type, so that all share the kernels for several tokens.
#pragma once

#include "kernels/kernel_table.h"
#include "kernels/tuned/byte_dot.h"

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

// Unpacks the panel's slab `index`.
using Unpack = void (*)(const std::byte* panel, size_t index, Slab& slab);

// KernelTable::multiply_floats, for quantised weights.
void multiply_slabs_by_floats(SlabKind kind, Unpack unpack, const std::byte* panel, size_t inputs,
                              const Operand& x, size_t tokens, float* sums);

}  // namespace lockstep::LOCKSTEP_ISA
