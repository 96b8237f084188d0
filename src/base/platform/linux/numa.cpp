#include "base/platform/linux/numa.h"

#include <fmt/core.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <vector>

#include "base/ascii.h"
#include "base/file.h"

namespace lockstep {

std::set<size_t> nodes_of(const std::set<size_t>& cpus, const std::filesystem::path& root) {
  constexpr std::string_view kPrefix = "node";
  const std::filesystem::path folder = root / "sys/devices/system/node";
  std::set<size_t> nodes;
  for (const std::string& name : names_in(folder)) {
    if (!name.starts_with(kPrefix)) continue;
    const std::optional<size_t> node = parse_number<size_t>(name.substr(kPrefix.size()));
    const auto is_here = [&](size_t cpu) {
      return is_present(folder / name / fmt::format("cpu{}", cpu));
    };
    if (node && std::ranges::any_of(cpus, is_here)) nodes.insert(*node);
  }
  return nodes;
}

void interleave_memory(void* data, size_t bytes, const std::set<size_t>& nodes) {
  using Word = unsigned long;
  constexpr size_t kWordBits = sizeof(Word) * CHAR_BIT;
  int policy = MPOL_DEFAULT;
  ::syscall(SYS_get_mempolicy, &policy, nullptr, 0, nullptr, 0);
  if (nodes.empty() || policy != MPOL_DEFAULT) return;
  std::vector<Word> mask(*nodes.rbegin() / kWordBits + 1);
  for (const size_t node : nodes) mask[node / kWordBits] |= Word{1} << (node % kWordBits);
  ::syscall(SYS_mbind, data, bytes, MPOL_INTERLEAVE, mask.data(), mask.size() * kWordBits + 1, 0);
}

}  // namespace lockstep
