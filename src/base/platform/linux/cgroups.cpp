#include "base/platform/linux/cgroups.h"

#include <fmt/core.h>

#include <charconv>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>

namespace lockstep {
namespace {

namespace fs = std::filesystem;

bool lists(std::string_view with_commas, std::string_view item) {
  return fmt::format(",{},", with_commas).find(fmt::format(",{},", item)) != std::string::npos;
}

// The mount table writes a space or a backslash in a path as in "\040".
std::string without_octal_escapes(std::string path) {
  for (size_t at = 0; (at = path.find('\\', at)) != path.npos && at + 4 <= path.size(); ++at) {
    unsigned char character = 0;
    std::from_chars(&path[at + 1], &path[at + 4], character, 8);
    path.replace(at, 4, 1, static_cast<char>(character));
  }
  return path;
}

// Each line is "number:controllers:path". Version 2 lists no controllers.
std::optional<fs::path> own_group(std::string_view controller, bool is_version_2,
                                  const fs::path& root) {
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string number, controllers, path; std::getline(lines, number, ':') &&
                                              std::getline(lines, controllers, ':') &&
                                              std::getline(lines, path);) {
    if (is_version_2 ? controllers.empty() : lists(controllers, controller)) return path;
  }
  return std::nullopt;
}

}  // namespace

std::vector<Cgroup> enclosing_cgroups(std::string_view controller, const fs::path& root) {
  std::vector<Cgroup> groups;
  std::ifstream mounts(root / "proc/self/mountinfo");
  // Each line is "id parent device top mount_point flags... - type source options". The top is the
  // group that appears at the mount point, which in a container is usually the container's own.
  for (std::string line; std::getline(mounts, line);) {
    std::string skipped, top, mount_point, type, options;
    std::istringstream fields(line);
    fields >> skipped >> skipped >> skipped >> top >> mount_point;
    while (fields >> skipped && skipped != "-") continue;
    fields >> type >> skipped >> options;
    const bool is_version_2 = type == "cgroup2";
    if (!is_version_2 && !(type == "cgroup" && lists(options, controller))) continue;

    const std::optional<fs::path> own = own_group(controller, is_version_2, root);
    const fs::path below = own ? own->lexically_relative(without_octal_escapes(top)) : "";
    if (below.empty() || *below.begin() == "..") continue;
    fs::path folder = root / fs::path(without_octal_escapes(mount_point)).relative_path();
    groups.push_back({folder, is_version_2});
    if (below == ".") continue;
    for (const fs::path& part : below) groups.push_back({folder /= part, is_version_2});
  }
  return groups;
}

}  // namespace lockstep
