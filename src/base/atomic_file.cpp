#include "base/atomic_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>

#include "base/error.h"

namespace lockstep {

namespace fs = std::filesystem;

AtomicFile::AtomicFile(const fs::path& path, Readers readers) : target_(path) {
  std::error_code error;
  if (fs::exists(path, error) && !fs::is_regular_file(path, error)) {
    file_.emplace(path, O_WRONLY);
    return;
  }
  if (fs::path resolved = fs::canonical(path, error); !error) target_ = std::move(resolved);
  // Threads, and processes in different containers, can have the same process id.
  const fs::path temporary =
      fmt::format("{}.{:08x}.part", target_.native(), std::random_device()());
  file_.emplace(temporary, O_WRONLY | O_CREAT | O_EXCL, path, readers);
  temporary_ = temporary;
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::commit() {
  file_->sync();
  commit_lazily();
}

void AtomicFile::commit_lazily() {
  if (temporary_.empty()) return;
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) {
    fail_system(errno, "write", target_.native());
  }
  temporary_.clear();
}

}  // namespace lockstep
