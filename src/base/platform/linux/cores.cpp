#include "base/platform/linux/cores.h"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <map>
#include <set>
#include <thread>

#include "base/integers.h"
#include "base/platform/cpu.h"
#include "base/platform/linux/cgroups.h"

namespace lockstep {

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
