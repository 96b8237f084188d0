#include "backend/cpu/isa.h"

#include <algorithm>

#include "backend/cpu/scalar/scalar.h"
#include "backend/cpu/tuned/tuned.h"
#include "base/error.h"
#include "base/platform/cpu.h"

namespace lockstep {

bool cpu_supports(Isa isa) {
  const CpuFeatures has = cpu_features();
  if (isa == Isa::kAvx2) return has.avx2;
#ifndef LOCKSTEP_WITHOUT_AVX512
  if (isa == Isa::kAvx512) return has.avx512;
#endif
#ifndef LOCKSTEP_WITHOUT_AVXVNNI
  if (isa == Isa::kAvxVnni) return has.avx_vnni;
#endif
  if (isa == Isa::kNeon) return has.dot_product;
  return isa == Isa::kScalar;
}

Isa best_isa() { return *std::find_if(kIsas.rbegin(), kIsas.rend(), cpu_supports); }

KernelTable kernel_table(Isa isa) { return kernel_table(isa, tuning_for(isa)); }

KernelTable kernel_table(Isa isa, const Tuning& tuning) {
  if (!cpu_supports(isa)) {
    fail(ErrorKind::kUnsupported, "this CPU cannot run the {} kernels; the best that it has is {}",
         name_of(isa), name_of(best_isa()));
  }
  KernelTable table{.tuning = tuning};
  if (isa == Isa::kScalar) {
    scalar::install_matmul(table);
    scalar::install_rows(table);
    scalar::install_attention(table);
    scalar::install_int8_attention(table);
    scalar::install_recurrence(table);
  }
#if defined(__x86_64__)
  if (isa == Isa::kAvx2) avx2::install(table);
#ifndef LOCKSTEP_WITHOUT_AVX512
  if (isa == Isa::kAvx512) avx512::install(table);
#endif
#ifndef LOCKSTEP_WITHOUT_AVXVNNI
  if (isa == Isa::kAvxVnni) avxvnni::install(table);
#endif
#elif defined(__aarch64__)
  if (isa == Isa::kNeon) neon::install(table);
#endif
  return table;
}

}  // namespace lockstep
