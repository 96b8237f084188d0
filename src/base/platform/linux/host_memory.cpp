#include "base/platform/linux/host_memory.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>
#include <string>

#include "base/host_memory.h"
#include "base/memory.h"
#include "base/platform/linux/cgroups.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

// The number after `key` at the start of a line, or with no key the file's first word.
std::optional<size_t> read_number(const fs::path& path, const std::string& key = "") {
  std::ifstream file(path);
  for (std::string word; !key.empty() && file >> word && word != key;) {
    file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  size_t value = 0;
  return file >> value ? std::optional(value) : std::nullopt;
}

struct CgroupFiles {
  const char* limit;
  const char* usage;
  const char* statistics_prefix;
};

constexpr CgroupFiles kVersion1 = {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_"};
constexpr CgroupFiles kVersion2 = {"memory.max", "memory.current", ""};

size_t room_in(const fs::path& group, const CgroupFiles& files) {
  const std::optional<size_t> limit = read_number(group / files.limit);
  if (!limit) return std::numeric_limits<size_t>::max();
  size_t used = read_number(group / files.usage).value_or(0);
  for (const char* cache : {"active_file", "inactive_file"}) {
    used -= std::min(
        used, read_number(group / "memory.stat", std::string(files.statistics_prefix) + cache)
                  .value_or(0));
  }
  return *limit - std::min(*limit, used);
}

// `field` is the line of the process's status that counts against the limit.
size_t room_under(decltype(RLIMIT_DATA) resource, const fs::path& status,
                  const std::string& field) {
  rlimit limit{};
  if (::getrlimit(resource, &limit) != 0) return std::numeric_limits<size_t>::max();
  return limit.rlim_cur -
         std::min<size_t>(limit.rlim_cur, read_number(status, field).value_or(0) * 1024);
}

}  // namespace

size_t available_memory_bytes(const fs::path& root) {
  const std::optional<size_t> kibibytes = read_number(root / "proc/meminfo", "MemAvailable:");
  size_t available = kibibytes
                         ? *kibibytes * 1024
                         : static_cast<size_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  const fs::path status = root / "proc/self/status";
  available = std::min({available, room_under(RLIMIT_DATA, status, "VmData:"),
                        room_under(RLIMIT_AS, status, "VmSize:")});
  for (const Cgroup& group : enclosing_cgroups("memory", root)) {
    available =
        std::min(available, room_in(group.folder, group.is_version_2 ? kVersion2 : kVersion1));
  }
  return available;
}

size_t available_memory_bytes() { return available_memory_bytes("/"); }

// getrusage() would include what the parent process held when it forked.
size_t peak_resident_bytes() {
  return read_number("/proc/self/status", "VmHWM:").value_or(0) * 1024;
}

}  // namespace lockstep
