// Choosing the kernels for this CPU.
#pragma once

#include <array>
#include <string_view>

#include "backend/cpu/kernel_table.h"
#include "lockstep/options.h"

namespace lockstep {

// In the order of the enumerators.
inline constexpr std::array<std::string_view, 5> kIsaNames = {"scalar", "avx2", "avx512", "neon",
                                                              "avxvnni"};
// From the slowest to the fastest, for those that one CPU can have.
inline constexpr std::array kIsas = {Isa::kScalar, Isa::kAvx2, Isa::kAvxVnni, Isa::kAvx512,
                                     Isa::kNeon};

constexpr std::string_view name_of(Isa isa) { return kIsaNames[static_cast<size_t>(isa)]; }

bool cpu_supports(Isa isa);
Isa best_isa();

// Raises kUnsupported if the CPU lacks the instructions.
KernelTable kernel_table(Isa isa);
// With another tuning than this CPU's, which may use bfloat16 dot products only if it has them.
KernelTable kernel_table(Isa isa, const Tuning& tuning);

}  // namespace lockstep
