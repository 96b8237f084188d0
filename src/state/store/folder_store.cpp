#include "state/store/folder_store.h"

#include <algorithm>

#include "base/atomic_file.h"
#include "base/error.h"
#include "state/store/entry.h"

namespace lockstep {
namespace {

using WallClock = std::chrono::system_clock;

constexpr size_t kDigestDigits = 64;
constexpr auto kLongestWrite = std::chrono::hours(1);

bool is_entry_name(std::string_view file) {
  if (file.find_first_not_of("0123456789abcdef") != kDigestDigits) return false;
  file.remove_prefix(kDigestDigits);
  return (file.starts_with(".page") || file.starts_with(".tail") || file.starts_with(".rows")) &&
         (file.size() == 5 || file.ends_with(".part"));
}

}  // namespace

// Later entries are dated a little earlier, so that a conversation is evicted from its end. A
// checksum does not prove who wrote an entry, so another user's files are ignored.
std::vector<bool> FolderStore::touch(std::span<const std::string> names) {
  std::vector<bool> found;
  WallClock::time_point time = WallClock::now();
  for (const std::string& name : names) {
    const std::filesystem::path path = folder_ / name;
    found.push_back(own_file_status(path).has_value());
    if (!found.back()) continue;
    time -= std::chrono::ceil<WallClock::duration>(std::chrono::nanoseconds(100));
    set_modified_time(path, time);
  }
  return found;
}

std::vector<std::string> FolderStore::read(std::span<const std::string> names,
                                           std::span<const size_t> sizes) {
  std::vector<std::string> entries(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    const std::filesystem::path path = folder_ / names[i];
    try {
      entries[i] = File(path, Open::kReadNoFollow).read_at(0, sizes[i] + 1);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kNotFound) continue;
      if (error.kind() != ErrorKind::kAccessDenied)
        throw;  // any other error says nothing about this entry
    }
    if (entries[i].empty())
      entries[i] = "?";  // an empty or unreadable file must count as damaged, not as missing
  }
  return entries;
}

// Other processes write here too, so the folder is measured again after each sixteenth of the limit
// has been written.
void FolderStore::write(const std::string& name, std::string_view entry) {
  if (!counted_bytes_ || written_bytes_ > limit_bytes_ / 16 ||
      *counted_bytes_ + written_bytes_ + entry.size() > limit_bytes_) {
    const size_t most = std::min(limit_bytes_ - limit_bytes_ / 16,
                                 limit_bytes_ - std::min(entry.size(), limit_bytes_));
    counted_bytes_ = shrink_to(most);
    written_bytes_ = 0;
  }
  const std::filesystem::path path = folder_ / name;
  make_private_folder(path.parent_path());
  discard_file(path);  // AtomicFile would write through a link or a pipe at this path
  AtomicFile file(path, Readers::kOwner, Leftovers::kIgnore);  // shrink_to() removes them
  file.write(entry);
  file.commit_lazily();
  written_bytes_ += entry.size();
}

void FolderStore::remove(const std::string& name) {
  const std::filesystem::path path = folder_ / name;
  std::error_code error;
  std::filesystem::remove(path, error);
  if (error) fail_system(error, "remove", path.string());
}

std::vector<StoredFile> FolderStore::files() const {
  std::vector<StoredFile> files;
  for (const std::string& model_tag : names_in(folder_)) {
    if (!is_model_tag(model_tag)) continue;
    for (const std::string& file : names_in(folder_ / model_tag)) {
      const auto status =
          is_entry_name(file) ? own_file_status(folder_ / model_tag / file) : std::nullopt;
      if (!status) continue;
      files.push_back({fmt::format("{}/{}", model_tag, file), status->bytes, status->modified_at,
                       file.ends_with(".part")});
    }
  }
  std::ranges::sort(files, {}, &StoredFile::used_at);
  return files;
}

size_t FolderStore::shrink_to(size_t bytes) {
  const std::vector<StoredFile> all = files();
  const WallClock::time_point abandoned_before = WallClock::now() - kLongestWrite;
  size_t total = 0;
  for (const StoredFile& file : all) total += file.bytes;
  for (const StoredFile& file : all) {
    const bool is_excess = total > bytes || bytes == 0;
    if (file.is_unfinished) {
      // Processes of version 0.1 may share the folder, and they do not mark the files that they
      // write.
      const bool is_due = is_excess || file.used_at < abandoned_before;
      if (!is_due || !discard_if_abandoned(folder_ / file.name)) continue;
    } else {
      if (!is_excess) continue;
      remove(file.name);
    }
    total -= file.bytes;
  }
  return total;
}

}  // namespace lockstep
