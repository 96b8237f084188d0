// What Linux's limits leave of the memory.
#pragma once

#include <cstddef>
#include <filesystem>

namespace lockstep {

// The least of what the system, each enclosing cgroup, of version 1 or 2, and the process's own
// limits have left. `root` stands for "/".
size_t available_memory_bytes(const std::filesystem::path& root);

}  // namespace lockstep
