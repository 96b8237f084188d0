// Small questions to the operating system, about the process, network and calendar.
#pragma once

#include <cstddef>
#include <cstdint>
#include <ctime>
#include <optional>
#include <string>

namespace lockstep {

#ifdef _WIN32
inline constexpr bool kIsWindows = true;
#else
inline constexpr bool kIsWindows = false;
#endif

int64_t process_id();
bool is_main_thread();
// Raises the limit on open files to `count`, or as near as the system allows. Returns how many of
// those the process may have.
size_t allow_open_files(size_t count);
// Makes free() hand large blocks back to the system. By default, each thread's heap keeps room for
// the largest blocks that it has had, so one burst of huge requests would be paid for for ever.
void return_large_blocks_when_freed();
// Hands back the free pages between the blocks that are in use. It may take milliseconds.
void return_free_pages();
// Unpredictable bits, or zero if the system refuses.
uint64_t system_entropy();

// Whether reading the socket would return at once, with data, its end or an error.
bool is_socket_readable(uintptr_t socket);
bool is_ip_address(const std::string& text);
std::optional<std::string> host_name();

// Nothing if the time is out of range.
std::optional<std::tm> local_time(std::time_t seconds);
// From HOME, or on Windows from USERPROFILE. Empty if that is not set.
std::string home_folder();

}  // namespace lockstep
