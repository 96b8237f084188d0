// Sleeping until a number changes.
#pragma once

#include <atomic>
#include <cstdint>

namespace lockstep {

// As std::atomic's wait() and notify_all(), which libc++ on Windows does by polling with naps of
// many milliseconds. The wait may also end for no reason.
#ifdef _WIN32
void wait_for_change(std::atomic<uint32_t>& number, uint32_t seen);
void wake_all(std::atomic<uint32_t>& number);
#else
inline void wait_for_change(std::atomic<uint32_t>& number, uint32_t seen) { number.wait(seen); }
inline void wake_all(std::atomic<uint32_t>& number) { number.notify_all(); }
#endif

}  // namespace lockstep
