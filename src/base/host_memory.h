// How much more memory this process can take.
#pragma once

#include <cstddef>

namespace lockstep {

// The least of what the system and any limit on the process have left. File caches count as free.
size_t available_memory_bytes();

}  // namespace lockstep
