#include "cli/input/text_file.h"

#include <algorithm>
#include <utility>

#include "base/encoding/utf8.h"
#include "base/error.h"
#include "base/file.h"
#include "base/platform/terminal.h"

namespace lockstep::cli {
namespace {

[[noreturn]] void refuse_byte_at(const TextFile& file, size_t offset) {
  const std::string_view text = file.text;
  refuse_byte(file.name, std::ranges::count(text.substr(0, offset), '\n') + 1, text[offset]);
}

}  // namespace

void refuse_byte(std::string_view name, size_t line, char byte) {
  fail(ErrorKind::kInvalidArgument,
       "{} is not UTF-8 text: line {} has the byte 0x{:02X}; save it as plain text in UTF-8", name,
       line, static_cast<unsigned char>(byte));
}

TextFile read_text(const std::string& path) {
  if (path == "-") return decode_text("standard input", read_standard_input(kMaxInputBytes));
  return decode_text(path, read_text_file(path, kMaxInputBytes));
}

TextFile decode_text(std::string name, std::string bytes) {
  TextFile file = {std::move(name), std::move(bytes)};
  std::string& text = file.text;
  size_t kept = 0;
  for (size_t i = text.starts_with("\uFEFF") ? 3 : 0; i < text.size(); ++i) {
    if (text[i] != '\r' || text[i + 1] != '\n') text[kept++] = text[i];
  }
  text.resize(kept);
  if (const size_t offset = find_invalid_utf8(text); offset != text.npos)
    refuse_byte_at(file, offset);
  return file;
}

std::string_view without_outer_breaks(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of('\n')));
  return text.substr(0, text.find_last_not_of('\n') + 1);
}

std::string read_prompt_files(std::span<const std::string> paths) {
  std::string joined;
  for (const std::string& path : paths) {
    TextFile file = read_text(path);
    // Zero bytes are valid UTF-8, but only binary files and UTF-16 have them.
    if (const size_t zero = file.text.find('\0'); zero != file.text.npos)
      refuse_byte_at(file, zero);
    if (file.text.find('\n') == file.text.npos) std::ranges::replace(file.text, '\r', '\n');
    const std::string_view text = without_outer_breaks(file.text);
    if (text.empty()) fail(ErrorKind::kInvalidArgument, "--file: {} is empty", file.name);
    joined.append(joined.empty() ? "" : "\n\n").append(text);
  }
  return joined;
}

}  // namespace lockstep::cli
