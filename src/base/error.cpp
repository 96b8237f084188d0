#include "base/error.h"

#include <bit>
#include <cerrno>
#include <system_error>

#include "base/json.h"
#include "base/platform/file.h"

namespace lockstep {

void raise_error(ErrorKind kind, fmt::string_view format, fmt::format_args args) {
  throw Error(kind, printable(fmt::vformat(format, args)));
}

void fail_system(int error_number, std::string_view action, std::string_view subject) {
  ErrorKind kind = ErrorKind::kSystem;
  std::string_view advice;
  if (error_number == ENOENT || error_number == ENOTDIR) kind = ErrorKind::kNotFound;
  if (error_number == EACCES || error_number == EPERM) kind = ErrorKind::kAccessDenied;
  if (is_out_of_space(error_number)) advice = "; free some space and try again";
  fail(kind, "cannot {} {}: {}{}", action, subject, std::generic_category().message(error_number),
       advice);
}

void fail_system(const std::error_code& error, std::string_view action, std::string_view subject) {
  const std::error_condition portable = error.default_error_condition();
  if (portable.category() == std::generic_category())
    fail_system(portable.value(), action, subject);
  fail(ErrorKind::kSystem, "cannot {} {}: {}", action, subject, error.message());
}

std::string excerpt(std::string_view text) {
  constexpr size_t kMaxBytes = 80;
  if (text.size() <= kMaxBytes) return fmt::format("'{}'", text);
  size_t end = kMaxBytes;
  while (end > 0 && (static_cast<unsigned char>(text[end]) & 0xC0) == 0x80) --end;
  return fmt::format("'{}...'", text.substr(0, end));
}

std::string printable(std::string_view text, std::string_view kept) {
  std::string result;
  while (!text.empty()) {
    // A character's first byte starts with a 1 for each of its bytes, unless it is ASCII.
    const size_t count = std::countl_one(static_cast<unsigned char>(text[0]));
    const bool is_valid = count == 0 || is_json_encodable(text.substr(0, count));
    const std::string_view character = text.substr(0, is_valid && count > 0 ? count : 1);
    const bool is_control = character < " " || (character >= "\x7F" && character < "\xC2\xA0");
    if (is_valid && (!is_control || kept.find(character) != std::string_view::npos)) {
      result += character;
    } else if (character == "\n") {
      result += "\\n";
    } else {
      for (const char c : character)
        result += fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    }
    text.remove_prefix(character.size());
  }
  return result;
}

void check_failed(const char* condition, const char* file, int line) {
  throw std::logic_error(fmt::format("internal check failed at {}:{}: {}", file, line, condition));
}

}  // namespace lockstep
