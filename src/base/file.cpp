#include "base/file.h"

#include <array>

#include "base/error.h"

namespace lockstep {

std::string File::read_all(size_t max_bytes) const {
  std::string bytes;
  std::array<char, 1 << 16> buffer;
  while (const size_t count = read_some(buffer)) {
    bytes.append(buffer.data(), count);
    if (bytes.size() > max_bytes)
      fail(ErrorKind::kLimit, "{} is larger than the limit of {} bytes", path_.string(), max_bytes);
  }
  return bytes;
}

void refuse_lfs_pointer(const std::filesystem::path& path, std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs")) {
    fail(ErrorKind::kCorrupt, "{} is a Git LFS pointer, not the file itself; run `git lfs pull`",
         path.string());
  }
}

std::string read_text_file(const std::filesystem::path& path, size_t max_bytes) {
  std::string text = File(path, Open::kRead).read_all(max_bytes);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail(ErrorKind::kUnsupported, "{} is UTF-16 text; save it as UTF-8", path.string());
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  refuse_lfs_pointer(path, text);
  return text;
}

bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

void discard_file(const std::filesystem::path& path) {
  std::error_code ignored;
  std::filesystem::remove(path, ignored);
}

}  // namespace lockstep
