// What Linux says about the cores that this process may use.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <set>

namespace lockstep {

// The tightest CPU quota of the enclosing cgroups, of version 1 or 2, rounded up to whole cores.
// `root` stands for "/".
std::optional<size_t> quota_cores(const std::filesystem::path& root = "/");
// The physical cores among `cpus` with at least half the capacity of the best. A job waits for its
// last task, so a slower core would cost more time than it saves.
size_t count_fast_cores(const std::set<size_t>& cpus, const std::filesystem::path& root = "/");

}  // namespace lockstep
