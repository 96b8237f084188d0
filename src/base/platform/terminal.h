// The standard streams, and the terminal that they may lead to.
#pragma once

#include <cstddef>
#include <cstdio>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

// Makes the streams pass bytes unchanged, and the terminal obey escape codes, until
// the program ends. Only Windows needs to be told.
void prepare_standard_streams();

bool is_terminal(std::FILE* stream);
// The width of the terminal on standard error, or else on standard output, or 80 if it is unknown.
size_t terminal_columns();
// Reads characters in the user's locale if that is UTF-8, and otherwise in C.UTF-8.
void use_utf8_locale();

// Writes UTF-8 to standard output or standard error, and flushes it. If that fails, it returns
// false and sets errno.
bool write_to_stream(std::FILE* stream, std::string_view text);
// Writes a short line to standard error, unless that would have to wait, as it would for a full
// pipe. Returns whether it did.
bool write_error_at_once(std::string_view line);

// Everything up to the end. More than `max_bytes` is an error.
std::string read_standard_input(size_t max_bytes);
// One line of standard input as the terminal itself edits it, with its "\n" unless the input ends
// there. Nothing at the end, or after a Ctrl-C that an Interrupt has caught.
std::optional<std::string> read_terminal_line();
// Whether standard input, still connected, has something to read within the time.
bool has_standard_input(int wait_milliseconds);
// Whether a pipe, a socket or a file on standard input has bytes that nothing has read. Keys typed
// ahead on a terminal do not count. It never waits, and takes nothing.
bool has_unread_standard_input();

}  // namespace lockstep
