// Room for deep recursion on a thread that Lockstep has started.
#pragma once

#include "base/function_ref.h"

namespace lockstep {

// The limits on the nesting of templates assume a stack of 8 MiB, but macOS gives a std::thread
// half of one. There this runs `work`, which must not throw, on a larger thread, and waits for it.
#ifdef __APPLE__
void run_with_large_stack(FunctionRef<void()> work);
#else
inline void run_with_large_stack(FunctionRef<void()> work) { work(); }
#endif

}  // namespace lockstep
