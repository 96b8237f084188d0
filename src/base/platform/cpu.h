// What the processor offers this process.
#pragma once

#include <cstddef>
#include <set>
#include <string>

namespace lockstep {

struct CpuFeatures {
  bool avx2 = false;         // with FMA, F16C and BMI2
  bool avx_vnni = false;     // with all of avx2
  bool avx512 = false;       // with VNNI, BW, DQ and VL, and all of avx2
  bool bfloat_dots = false;  // AVX-512's BF16
  bool dot_product = false;  // Arm's SDOT
  bool is_zen5 = false;      // for tuning alone
};

CpuFeatures cpu_features();
// As its maker calls it, or just its architecture where it has no name to give.
std::string cpu_name();

// The hardware threads in the calling thread's affinity mask, or none if that is unknown.
std::set<size_t> allowed_cpus();
// The physical cores that are worth a thread, within that mask and any quota, or 0 if unknown.
size_t allowed_cores();

}  // namespace lockstep
