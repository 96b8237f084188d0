// Placing memory on a machine with several memory controllers.
#pragma once

#include <cstddef>
#include <filesystem>
#include <set>

namespace lockstep {

// The NUMA nodes that hold any of `cpus`. `root` stands for "/".
std::set<size_t> nodes_of(const std::set<size_t>& cpus, const std::filesystem::path& root = "/");

// Deals the untouched pages of a page-aligned range out to `nodes` in turn. It does nothing if the
// process has a memory policy of its own, as under numactl, or if the system refuses.
void interleave_memory(void* data, size_t bytes, const std::set<size_t>& nodes);

}  // namespace lockstep
