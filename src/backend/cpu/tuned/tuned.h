// The tuned kernels. Each .cpp file here is compiled once for each instruction set, into the
// namespace that LOCKSTEP_ISA names.
#pragma once

#include "backend/cpu/kernel_table.h"

namespace lockstep {

namespace avx2 {
void install(KernelTable& table);
}
namespace avxvnni {
void install(KernelTable& table);
}
namespace avx512 {
void install(KernelTable& table);
}
namespace neon {
void install(KernelTable& table);
}

#ifdef LOCKSTEP_ISA
namespace LOCKSTEP_ISA {
void install_quantise(KernelTable& table);
void install_quantised_matmul(KernelTable& table);
void install_codebook_matmul(KernelTable& table);
void install_float_matmul(KernelTable& table);
void install_bfloat_matmul(KernelTable& table);
void install_fp8_matmul(KernelTable& table);
void install_index_scores(KernelTable& table);
void install_attention(KernelTable& table);
void install_int8_attention(KernelTable& table);
void install_recurrence(KernelTable& table);
void install_probes(KernelTable& table);
}  // namespace LOCKSTEP_ISA
#endif

}  // namespace lockstep
