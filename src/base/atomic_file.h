// Writing a file so that it appears whole or not at all.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "base/file.h"

namespace lockstep {

// Until commit(), what was at the path stays as it was. A pipe or a device is written directly.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path, Readers readers = Readers::kAnyone);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes) { file_->write(bytes); }
  void commit();
  // Does not wait for the disk, for a file whose loss in a crash does no harm.
  void commit_lazily();

 private:
  std::filesystem::path target_;
  std::filesystem::path temporary_;  // empty when there is none to rename or remove
  std::optional<File> file_;
};

}  // namespace lockstep
