// Raising errors for bad input, and checking the engine's own invariants.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <system_error>

#include "lockstep/error.h"

namespace lockstep {

[[noreturn]] void raise_error(ErrorKind kind, fmt::string_view format, fmt::format_args args);

// Throws an Error. Control characters in the message are escaped, so it is always one line.
template <class... Args>
[[noreturn]] void fail(ErrorKind kind, fmt::format_string<const Args&...> format,
                       const Args&... args) {
  raise_error(kind, format, fmt::make_format_args(args...));
}

// Throws the Error for a failed system call, as in "cannot write x: No space left on device".
[[noreturn]] void fail_system(int error_number, std::string_view action, std::string_view subject);
[[noreturn]] void fail_system(const std::error_code& error, std::string_view action,
                              std::string_view subject);

// Text from a file or a user for use in a message: in single quotes, and shortened with "...".
std::string excerpt(std::string_view text);

// `text` with invalid UTF-8 and control characters escaped, apart from those in `kept`, so that it
// cannot drive a terminal.
std::string printable(std::string_view text, std::string_view kept = {});

// Runs `work`, putting "subject: " before the message of any Error that it raises.
template <class Work>
auto with_subject(std::string_view subject, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail(error.kind(), "{}: {}", subject, error.what());
  }
}

[[noreturn]] void check_failed(const char* condition, const char* file, int line);

}  // namespace lockstep

// An invariant that no input can break. Always on; throws std::logic_error.
#define LOCKSTEP_CHECK(condition) \
  ((condition) ? void() : ::lockstep::check_failed(#condition, __FILE__, __LINE__))
