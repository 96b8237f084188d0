// What Linux says of cores and NUMA nodes.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/platform/cpu.h"
#include "base/platform/linux/cores.h"
#include "base/platform/linux/numa.h"
#include "support/temp_folder.h"

namespace lockstep {
namespace {

void put_file(const TempFolder& root, const std::string& name, std::string_view text) {
  std::filesystem::create_directories((root.path() / name).parent_path());
  root.write(name, text);
}

TEST(Cores, SiblingsCountOnceAndFarSlowerCoresNotAtAll) {
  const TempFolder root;
  const std::set<size_t> cpus = {0, 1, 2, 3, 4};
  EXPECT_EQ(count_fast_cores(cpus, root.path()), 5);
  for (const size_t cpu : {0, 1})
    put_file(root, fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu),
             "0-1\n");
  EXPECT_EQ(count_fast_cores(cpus, root.path()), 4);
  const int capacities[] = {1024, 1024, 700, 400, 400};
  for (const size_t cpu : cpus) {
    put_file(root, fmt::format("sys/devices/system/cpu/cpu{}/cpu_capacity", cpu),
             fmt::format("{}\n", capacities[cpu]));
  }
  EXPECT_EQ(count_fast_cores(cpus, root.path()), 2);
  EXPECT_EQ(count_fast_cores({3, 4}, root.path()), 2);
}

TEST(Numa, OnlyTheNodesOfTheAllowedCpusCount) {
  const TempFolder root;
  EXPECT_EQ(nodes_of({0}, root.path()), std::set<size_t>());
  for (const char* name : {"node0/cpu0", "node0/cpu1", "node12/cpu2", "node3/memory4", "online"})
    put_file(root, std::string("sys/devices/system/node/") + name, "");
  EXPECT_EQ(nodes_of({0, 1, 2}, root.path()), (std::set<size_t>{0, 12}));
  EXPECT_EQ(nodes_of({2}, root.path()), std::set<size_t>{12});
}

TEST(Numa, TheSystemShowsInterleavedMemoryAsSuch) {
  const auto maps = [] { return read_text_file("/proc/self/numa_maps", 16 << 20); };
  const std::set<size_t> nodes = nodes_of(allowed_cpus());
  if (nodes.empty() || !is_present("/proc/self/numa_maps")) GTEST_SKIP() << "there is no NUMA here";
  const Memory memory(1 << 20);
  errno = 0;
  interleave_memory(memory.data(), memory.size(), nodes);
  if (errno == EPERM || errno == ENOSYS) GTEST_SKIP() << "this system allows no memory policy";
  const std::string line =
      fmt::format("{:x} interleave:", reinterpret_cast<uintptr_t>(memory.data()));
  EXPECT_NE(maps().find(line), std::string::npos);
}

}  // namespace
}  // namespace lockstep
