#include "base/platform/linux/numa.h"

#include <fmt/core.h>
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <vector>

namespace lockstep {

std::set<size_t> nodes_of(const std::set<size_t>& cpus, const std::filesystem::path& root) {
  constexpr std::string_view kPrefix = "node";
  std::set<size_t> nodes;
  std::error_code ignored;
  for (const auto& entry :
       std::filesystem::directory_iterator(root / "sys/devices/system/node", ignored)) {
    const std::string name = entry.path().filename().string();
    size_t node = 0;
    if (!name.starts_with(kPrefix) ||
        std::from_chars(name.data() + kPrefix.size(), name.data() + name.size(), node).ec !=
            std::errc())
      continue;
    const auto is_here = [&](size_t cpu) {
      return std::filesystem::exists(entry.path() / fmt::format("cpu{}", cpu), ignored);
    };
    if (std::ranges::any_of(cpus, is_here)) nodes.insert(node);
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
