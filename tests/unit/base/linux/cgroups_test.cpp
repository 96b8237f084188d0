// The limits on memory and CPU time, read from made-up trees of cgroups.
#include <gtest/gtest.h>

#include "base/platform/linux/cores.h"
#include "base/platform/linux/host_memory.h"
#include "support/temp_folder.h"

namespace lockstep {
namespace {

constexpr std::string_view kUnifiedMounts =
    "22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n"
    "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";

class Cgroups : public testing::Test {
 protected:
  void put(std::string_view name, std::string_view text) const {
    std::filesystem::create_directories((root_.path() / name).parent_path());
    root_.write(name, text);
  }
  void put_quota(const std::string& group, std::string_view microseconds) const {
    put(group + "/cpu.cfs_quota_us", microseconds);
    put(group + "/cpu.cfs_period_us", "100000\n");
  }
  [[nodiscard]] std::optional<size_t> cores() const { return quota_cores(root_.path()); }

  TempFolder root_;
};

TEST_F(Cgroups, AvailableMemoryFollowsTheTightest) {
  put("proc/meminfo", "MemTotal: 900 kB\nMemAvailable:   500 kB\n");
  put("proc/self/mountinfo", kUnifiedMounts);
  put("proc/self/cgroup", "0::/a/b\n");
  put("sys/fs/cgroup/a/b/memory.max", "max\n");
  EXPECT_EQ(available_memory_bytes(root_.path()), 512000);

  put("sys/fs/cgroup/a/memory.max", "9000\n");
  put("sys/fs/cgroup/a/memory.current", "4000\n");
  put("sys/fs/cgroup/a/memory.stat", "anon 2500\ninactive_file 1000\nactive_file 500\n");
  EXPECT_EQ(available_memory_bytes(root_.path()), 6500);

  put("proc/self/mountinfo",
      "40 36 0:36 /docker/hidden /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n");
  put("proc/self/cgroup", "5:cpu:/\n4:memory:/docker/hidden\n");
  put("sys/fs/cgroup/memory/memory.limit_in_bytes", "3000\n");
  put("sys/fs/cgroup/memory/memory.usage_in_bytes", "1000\n");
  EXPECT_EQ(available_memory_bytes(root_.path()), 2000);
}

TEST_F(Cgroups, EveryEnclosingQuotaOfVersion2Counts) {
  EXPECT_EQ(cores(), std::nullopt);
  put("proc/self/mountinfo", kUnifiedMounts);
  put("proc/self/cgroup", "0::/system.slice/a:b.service\n");
  put("sys/fs/cgroup/system.slice/a:b.service/cpu.max", "max 100000\n");
  put("sys/fs/cgroup/user.slice/cpu.max", "100000 100000\n");
  EXPECT_EQ(cores(), std::nullopt);

  put("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(cores(), 8);
  put("sys/fs/cgroup/system.slice/a:b.service/cpu.max", "450000 100000\n");
  EXPECT_EQ(cores(), 5);
  put("sys/fs/cgroup/system.slice/cpu.max", "30000 10000\n");
  EXPECT_EQ(cores(), 3);
}

TEST_F(Cgroups, AQuotaOfVersion1IsFoundWhereverItIsMounted) {
  put("proc/self/mountinfo",
      "36 30 0:30 /docker/c /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
      "37 30 0:31 /docker/c /my\\040groups ro master:9 - cgroup cgroup rw,cpu,cpuacct\n"
      "38 30 0:31 /docker/other /other ro - cgroup cgroup rw,cpu,cpuacct\n"
      "39 30 0:32 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n");
  put("proc/self/cgroup", "3:cpuset:/docker/c\n2:cpu,cpuacct:/docker/c/inner\n0::/\n");
  put_quota("sys/fs/cgroup/cpuset", "100000\n");
  put_quota("other", "100000\n");
  put_quota("my groups/inner", "-1\n");
  EXPECT_EQ(cores(), std::nullopt);

  put_quota("my groups", "400000\n");
  EXPECT_EQ(cores(), 4);
  put_quota("my groups/inner", "150000\n");
  EXPECT_EQ(cores(), 2);
}

}  // namespace
}  // namespace lockstep
