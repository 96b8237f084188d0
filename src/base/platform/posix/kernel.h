// The few things that the shared POSIX code needs each kernel to do in its own way.
#pragma once

#include <cstddef>

#include "base/memory.h"

namespace lockstep {

// Tells the kernel how new, untouched memory will be used.
void advise_kernel(void* data, size_t bytes, Memory::Pages pages);
// Frees whole pages of a Memory, which read as zeros afterwards.
void drop_pages(void* data, size_t bytes);
// Puts read-only zeros in place of a mapping. It is safe in a signal's handler.
bool map_zeros_over(const void* data, size_t bytes);

}  // namespace lockstep
