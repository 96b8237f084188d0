#include "base/platform/cpu.h"

#include <fmt/core.h>
#include <sched.h>
#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <map>
#include <set>
#include <thread>

#include "base/integers.h"
#include "base/platform/cgroups.h"

namespace lockstep {

CpuFeatures cpu_features() {
  CpuFeatures has;
#if defined(__x86_64__)
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  const bool has_f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
  has.avx2 = has_f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
             __builtin_cpu_supports("bmi2");
  has.avx512 = has.avx2 && __builtin_cpu_supports("avx512vnni") &&
               __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
               __builtin_cpu_supports("avx512vl");
  const unsigned family = (eax >> 8 & 0xF) + (eax >> 20 & 0xFF);
  has.is_zen5 = __builtin_cpu_is("amd") && family == 0x1A;
  const bool has_leaf = __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0;
  has.avx_vnni = has.avx2 && has_leaf && (eax & bit_AVXVNNI) != 0;
  has.bfloat_dots = has.avx512 && has_leaf && (eax & bit_AVX512BF16) != 0;
#elif defined(__aarch64__)
  has.dot_product = (::getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  return has;
}

std::set<size_t> allowed_cpus() {
  std::set<size_t> cpus;
  cpu_set_t mask;
  if (::sched_getaffinity(0, sizeof mask, &mask) != 0) return cpus;
  for (size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.insert(cpu);
  }
  return cpus;
}

std::optional<size_t> quota_cores(const std::filesystem::path& root) {
  std::optional<size_t> least;
  for (const auto& [folder, is_version_2] : enclosing_cgroups("cpu", root)) {
    // A group without a quota has "max" in version 2, and -1 in version 1.
    int64_t quota = 0;
    int64_t period = 0;
    if (is_version_2) {
      std::ifstream(folder / "cpu.max") >> quota >> period;
    } else {
      std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
      std::ifstream(folder / "cpu.cfs_period_us") >> period;
    }
    if (quota <= 0 || period <= 0) continue;
    least = std::min(least.value_or(SIZE_MAX), divide_up(quota, period));
  }
  return least;
}

size_t count_fast_cores(const std::set<size_t>& cpus, const std::filesystem::path& root) {
  const auto number_in = [&](size_t cpu, std::string_view file) -> std::optional<size_t> {
    size_t number = 0;
    std::ifstream stream(root / fmt::format("sys/devices/system/cpu/cpu{}/{}", cpu, file));
    return stream >> number ? std::optional(number) : std::nullopt;
  };
  std::map<size_t, size_t> capacities;  // of each core, by its first hardware thread
  size_t best = 0;
  for (const size_t cpu : cpus) {
    const size_t capacity = number_in(cpu, "cpu_capacity").value_or(0);
    capacities[number_in(cpu, "topology/thread_siblings_list").value_or(cpu)] = capacity;
    best = std::max(best, capacity);
  }
  return std::ranges::count_if(capacities,
                               [&](const auto& core) { return 2 * core.second >= best; });
}

size_t allowed_cores() {
  const std::set<size_t> cpus = allowed_cpus();
  const size_t count = cpus.empty() ? std::thread::hardware_concurrency() : count_fast_cores(cpus);
  return std::min(count, quota_cores().value_or(SIZE_MAX));
}

}  // namespace lockstep
