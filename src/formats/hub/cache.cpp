#include "formats/hub/cache.h"

#include <chrono>
#include <cstdint>
#include <map>
#include <random>

#include "base/error.h"
#include "formats/hub/model_id.h"
#include "formats/hub/settings.h"

namespace lockstep::hub {
namespace {

namespace fs = std::filesystem;

std::optional<size_t> size_of(const fs::path& path) {
  std::error_code error;
  const size_t size = fs::file_size(path, error);
  return error ? std::nullopt : std::optional(size);
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    fail(error == std::errc::permission_denied ? ErrorKind::kAccessDenied : ErrorKind::kSystem,
         "cannot create {}: {}; set HF_HUB_CACHE to a writable folder with free space",
         folder.string(), error.message());
  }
}

// A hard link takes no room, and needs no privilege on Windows, but not every disk has them.
void duplicate_file(const fs::path& from, const fs::path& to) {
  std::error_code error;
  const fs::path original = fs::canonical(from, error);
  if (!error) fs::create_hard_link(original, to, error);
  if (error) fs::copy_file(from, to, error);
  if (error) fail_system(error, "copy", from.string());
}

// A draft lasts for a moment, so an old one was left by a process that was killed. A blob that is
// incomplete has a longer name, and stays so that its download can resume.
void remove_old_drafts(const fs::path& blobs) {
  constexpr size_t kDraftDigits = 16;
  const auto abandoned_before = std::chrono::system_clock::now() - std::chrono::hours(1);
  for (const std::string& name : names_in(blobs)) {
    if (name.find('.') != kDraftDigits || !name.ends_with(".incomplete")) continue;
    const std::optional<FileStatus> status = own_file_status(blobs / name);
    if (status && status->modified_at < abandoned_before) discard_file(blobs / name);
  }
}

std::string size_text(size_t bytes) {
  const double megabytes = static_cast<double>(bytes) / 1e6;
  return megabytes < 1000 ? fmt::format("{:.1f} MB", megabytes)
                          : fmt::format("{:.1f} GB", megabytes / 1000);
}

}  // namespace

CachedRepository::CachedRepository(const fs::path& cache, std::string repository) {
  const std::string name = "models--" + repository.replace(repository.find('/'), 1, "--");
  folder_ = cache / name;
  locks_ = cache / ".locks" / name;
}

fs::path CachedRepository::snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

fs::path CachedRepository::blob(const RemoteFile& file) const {
  return folder_ / "blobs" / file.blob();
}

fs::path CachedRepository::partial_blob(const RemoteFile& file) const {
  return blob(file) += ".incomplete";
}

std::optional<std::string> CachedRepository::commit_of(const std::string& revision) const {
  if (is_hash(revision, kSha1Digits)) return revision;
  try {
    std::string commit = read_text_file(folder_ / "refs" / revision, kSha1Digits + 1);
    if (commit.ends_with('\n')) commit.pop_back();
    return is_hash(commit, kSha1Digits) ? std::optional(commit) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<Listing> CachedRepository::stored_listing(const std::string& commit) const {
  try {
    return storable_part(parse_stored_listing(
        read_text_file(folder_ / "trees" / (commit + ".json"), kMaxJsonBytes)));
  } catch (const Error&) {
    return std::nullopt;
  }
}

Listing CachedRepository::present_files(const std::string& commit) const {
  const fs::path root = snapshot(commit);
  Listing files;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(root, error), end; !error && entry != end;
       entry.increment(error)) {
    if (const auto size = size_of(entry->path())) {
      files.push_back({entry->path().lexically_relative(root).generic_string(), *size});
    }
  }
  return files;
}

bool CachedRepository::has_file(const std::string& commit, const RemoteFile& file) const {
  return size_of(snapshot(commit) / file.path) == file.size_bytes;
}

bool CachedRepository::has_blob(const RemoteFile& file) const {
  return size_of(blob(file)) == file.size_bytes;
}

DownloadSize CachedRepository::download_size(const Listing& files) const {
  size_t needed_bytes = 0;
  for (const RemoteFile& file : files) {
    // Check the partial file first, so that a blob that another process finishes now is seen.
    const size_t partial_bytes = size_of(partial_blob(file)).value_or(0);
    if (partial_bytes < file.size_bytes && !has_blob(file)) {
      needed_bytes += file.size_bytes - partial_bytes;
    }
  }
  std::error_code error;
  const fs::space_info space = fs::space(folder_, error);
  // Some network file systems report no capacity at all.
  if (error || space.capacity == 0) return {needed_bytes, std::nullopt};
  return {needed_bytes, space.available};
}

void CachedRepository::check_space(const Listing& files) const {
  const DownloadSize size = download_size(files);
  if (size.free_bytes && size.bytes > *size.free_bytes) {
    fail(ErrorKind::kSystem,
         "the download needs {} but {} has {} free; free some space, or set HF_HUB_CACHE to a "
         "larger disk",
         size_text(size.bytes), cache_folder().string(), size_text(*size.free_bytes));
  }
}

File CachedRepository::lock_blob(const RemoteFile& file,
                                 const std::function<void()>& on_wait) const {
  make_folder(locks_);
  make_folder(folder_ / "blobs");
  for (;;) {
    File lock(locks_ / (file.blob() + ".lock"), Open::kAppend);
    lock.lock(on_wait);
    // Some clients delete a lock file as they release it, and a lock on that file excludes nobody.
    if (lock.is_still_linked()) return lock;
  }
}

void CachedRepository::link(const std::string& commit, const RemoteFile& file, bool is_new) const {
  const fs::path path = snapshot(commit) / file.path;
  const fs::path target = blob(file).lexically_relative(path.parent_path());
  bool is_linked = false;
  publish(path, [&](const fs::path& draft) {
    std::error_code ignored;
    if (may_use_links()) fs::create_symlink(target, draft, ignored);
    is_linked = is_present(draft);
    if (!is_linked && !is_new) duplicate_file(blob(file), draft);
    return is_linked || !is_new;
  });
  if (!is_linked && is_new) move_file(blob(file), path);
}

void CachedRepository::carry_over(const std::string& revision, const std::string& commit,
                                  const Listing& listing) const {
  const std::optional<std::string> earlier = commit_of(revision);
  if (!earlier || earlier == commit) return;
  std::map<std::string, fs::path> held;
  for (const RemoteFile& file : stored_listing(*earlier).value_or(Listing())) {
    if (has_file(*earlier, file) && !has_blob(file))
      held.emplace(file.blob(), snapshot(*earlier) / file.path);
  }
  for (const RemoteFile& file : listing) {
    const auto same = held.find(file.blob());
    if (same == held.end() || has_file(commit, file)) continue;
    publish(snapshot(commit) / file.path, [&](const fs::path& draft) {
      duplicate_file(same->second, draft);
      return true;
    });
  }
}

void CachedRepository::store_listing(const std::string& commit, const Listing& listing) const {
  // huggingface_hub's scan reports a repository without this folder as damaged.
  make_folder(folder_ / "snapshots");
  publish_text(folder_ / "trees" / (commit + ".json"), format_stored_listing(listing));
}

void CachedRepository::store_commit(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) != commit) publish_text(folder_ / "refs" / revision, commit);
}

void CachedRepository::publish(const fs::path& path,
                               const std::function<bool(const fs::path&)>& make) const {
  make_folder(path.parent_path());
  make_folder(folder_ / "blobs");
  remove_old_drafts(folder_ / "blobs");
  // Process ids repeat between containers that share a cache.
  std::random_device random;
  const uint64_t unique = uint64_t{random()} << 32 | random();
  const fs::path draft = folder_ / "blobs" / fmt::format("{:016x}.incomplete", unique);
  try {
    if (make(draft)) move_file(draft, path);
  } catch (const Error&) {
    discard_file(draft);
    throw;
  }
}

void CachedRepository::publish_text(const fs::path& path, const std::string& text) const {
  publish(path, [&](const fs::path& draft) {
    File file(draft, Open::kCreate);
    file.write(text);
    file.sync();
    return true;
  });
}

}  // namespace lockstep::hub
