// What the processor offers this process.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <set>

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

// The hardware threads in the calling thread's affinity mask, or none if that is unknown.
std::set<size_t> allowed_cpus();
// The tightest CPU quota of the enclosing cgroups, of version 1 or 2, rounded up to whole cores.
// `root` stands for "/".
std::optional<size_t> quota_cores(const std::filesystem::path& root = "/");
// The physical cores among `cpus` with at least half the capacity of the best. A job waits for its
// last task, so a slower core would cost more time than it saves.
size_t count_fast_cores(const std::set<size_t>& cpus, const std::filesystem::path& root = "/");
// Those within the process's affinity mask and that quota, or 0 if unknown.
size_t allowed_cores();

}  // namespace lockstep
