// The one exception type that bad input raises.
#pragma once

#include <stdexcept>
#include <string>

namespace lockstep {

enum class ErrorKind {
  kInvalidArgument,  // a flag, a setting, a token id or a message that cannot be used
  kNotFound,         // a missing file, or an unknown hub id
  kCorrupt,          // a truncated, malformed or inconsistent file
  kUnsupported,      // a valid architecture, type or feature that Lockstep does not run
  kLimit,            // beyond a stated limit, such as the context length
  kAccessDenied,     // a gated model, or a file without permission
  kNetwork,          // the hub cannot be reached or answers nonsense
  kSystem,           // a full disk, no memory, or another refusal by the system
  kNumeric,          // non-finite logits, or a kernel that disagrees with its definition
};

// The message is one line: what was expected, what was found and, where known, what to do.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace lockstep
