// Small questions to the operating system, about the process, terminal, network and calendar.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <optional>
#include <string>

namespace lockstep {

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

bool is_terminal(std::FILE* stream);
// Whether writing a short line would return at once. It would not if the stream is a full pipe.
bool can_write_at_once(std::FILE* stream);
// The width of the terminal on standard error, or else on standard output, or 80 if it is unknown.
size_t terminal_columns();
// Reads characters in the user's locale if that is UTF-8, and otherwise in C.UTF-8.
void use_utf8_locale();
// Whether standard input, still connected, has something to read within the time.
bool has_standard_input(int wait_milliseconds);

// Whether reading the socket would return at once, with data, its end or an error.
bool is_socket_readable(int socket);
bool is_ip_address(const std::string& text);
std::optional<std::string> host_name();

// In UTC or in the local zone. Nothing if the time is out of range.
std::optional<std::tm> to_calendar_time(std::time_t seconds, bool is_utc);
// What one strftime directive gives in English, whatever the locale.
std::string format_time(const std::string& directive, const std::tm& time);

}  // namespace lockstep
