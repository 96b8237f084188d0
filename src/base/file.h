// Reading, moving and removing whole files, with typed errors.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/platform/file.h"

namespace lockstep {

// A whole text file, without its UTF-8 byte order mark. UTF-16 and Git LFS pointers are refused.
std::string read_text_file(const std::filesystem::path& path, size_t max_bytes);

// Raises kCorrupt if `bytes`, the start of the file at `path`, are a Git LFS pointer.
void refuse_lfs_pointer(const std::filesystem::path& path, std::string_view bytes);

// Whether `path` exists; a link to nothing counts, so that reading it reports the missing target.
bool is_present(const std::filesystem::path& path);

// What is in a folder. Ignores errors, because other processes add and remove files meanwhile.
std::vector<std::string> names_in(const std::filesystem::path& folder);

// Removes a file if it can, for cleaning up where a failure would not matter.
void discard_file(const std::filesystem::path& path);

// A new, private folder, which is removed with all that it holds when this object ends.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const std::string& name_prefix)
      : path_(make_temporary_folder(name_prefix)) {}
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { discard(); }

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  // Removes as much of it as can be removed now.
  void discard() const {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

 private:
  std::filesystem::path path_;
};

}  // namespace lockstep
