// The control groups whose limits apply to this process.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace lockstep {

struct Cgroup {
  std::filesystem::path folder;
  bool is_version_2;
};

// The process's own groups for `controller`, such as "cpu", and all that enclose them, as far as
// they are mounted. `root` stands for "/".
std::vector<Cgroup> enclosing_cgroups(std::string_view controller,
                                      const std::filesystem::path& root);

}  // namespace lockstep
