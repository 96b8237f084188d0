// Windows counts a file's times in ticks of 100 ns since 1601.
#pragma once

#include <chrono>
#include <cstdint>

namespace lockstep {

using FileTicks = std::chrono::duration<int64_t, std::ratio<1, 10'000'000>>;
inline constexpr std::chrono::seconds kFrom1601To1970(11'644'473'600);

inline FileTicks since_1970(int64_t file_time) { return FileTicks(file_time) - kFrom1601To1970; }

}  // namespace lockstep
