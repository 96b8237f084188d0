#include "base/error.h"

#include <cerrno>
#include <system_error>

namespace lockstep {

void raise_error(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, printable(fmt::vformat(format, args)));
}

void fail_system(int error_number, std::string_view action, std::string_view subject) {
  ErrorKind kind = ErrorKind::kSystem;
  std::string_view advice;
  if (error_number == ENOENT || error_number == ENOTDIR) kind = ErrorKind::kNotFound;
  if (error_number == EACCES || error_number == EPERM) kind = ErrorKind::kAccessDenied;
  if (error_number == ENOSPC || error_number == EDQUOT) advice = "; free some space and try again";
  fail(kind, "cannot {} {}: {}{}", action, subject, std::generic_category().message(error_number),
       advice);
}

std::string excerpt(std::string_view text) {
  constexpr size_t kMaxBytes = 80;
  if (text.size() <= kMaxBytes) return fmt::format("'{}'", text);
  size_t end = kMaxBytes;
  while (end > 0 && (static_cast<unsigned char>(text[end]) & 0xC0) == 0x80) --end;
  return fmt::format("'{}...'", text.substr(0, end));
}

std::string printable(std::string_view text) {
  std::string result;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '\n') {
      result += "\\n";
    } else if (byte < 0x20 || byte == 0x7F) {
      result += fmt::format("\\x{:02x}", byte);
    } else {
      result += c;
    }
  }
  return result;
}

void check_failed(const char* condition, const char* file, int line) {
  throw std::logic_error(fmt::format("internal check failed at {}:{}: {}", file, line, condition));
}

}  // namespace lockstep
