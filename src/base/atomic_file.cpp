#include "base/atomic_file.h"

#include <random>

#include "base/error.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr size_t kRandomDigits = 8;

bool is_temporary_name(std::string_view name, const std::string& target_name) {
  if (!name.starts_with(target_name + '.')) return false;
  name.remove_prefix(target_name.size() + 1);
  return name.find_first_not_of("0123456789abcdef") == kRandomDigits &&
         name.substr(kRandomDigits) == ".part";
}

void remove_leftovers(const fs::path& target) {
  const fs::path folder = target.has_parent_path() ? target.parent_path() : ".";
  const std::string target_name = target.filename().string();
  for (const std::string& name : names_in(folder)) {
    if (is_temporary_name(name, target_name)) discard_if_abandoned(folder / name);
  }
}

}  // namespace

bool discard_if_abandoned(const fs::path& temporary) {
  if (!own_file_status(temporary)) return false;
  try {
    File file(temporary, Open::kReadNoFollow);
    std::error_code ignored;
    return file.claim_if_unused() && fs::remove(temporary, ignored);
  } catch (const Error&) {  // its writer has just finished
    return false;
  }
}

AtomicFile::AtomicFile(const fs::path& path, Readers readers, Leftovers leftovers) : target_(path) {
  if (is_special_file(path)) {
    file_.emplace(path, Open::kWrite);
    return;
  }
  std::error_code error;
  if (fs::path resolved = fs::canonical(path, error); !error) target_ = std::move(resolved);
  if (leftovers == Leftovers::kRemove) remove_leftovers(target_);
  // Another process may take the new file for a leftover in the moment before it is marked.
  do {
    // Threads, and processes in different containers, can have the same process id.
    temporary_ = fs::path(target_) +=
        fmt::format(".{:0{}x}.part", std::random_device()(), kRandomDigits);
    file_.emplace(temporary_, Open::kCreate, path, readers);
    file_->mark_in_use();
  } while (!is_present(temporary_));
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) discard_file(temporary_);
}

void AtomicFile::commit() {
  file_->sync();
  commit_lazily();
}

void AtomicFile::commit_lazily() {
  if (temporary_.empty()) return;
  move_file(temporary_, target_);
  temporary_.clear();
  file_.reset();  // Windows might not let the next writer replace an open file
}

}  // namespace lockstep
