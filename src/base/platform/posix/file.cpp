#include "base/platform/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <memory>

#include "base/error.h"
#include "base/file.h"

namespace lockstep {
namespace {

// In the order of Open's enumerators.
constexpr std::array kOpenFlags = {O_RDONLY,
                                   O_RDONLY | O_NONBLOCK,
                                   O_RDONLY | O_NONBLOCK | O_NOFOLLOW,
                                   O_RDONLY | O_DIRECTORY,
                                   O_WRONLY,
                                   O_WRONLY | O_CREAT | O_EXCL,
                                   O_RDWR | O_CREAT | O_APPEND};

struct stat status_of(int descriptor, const std::filesystem::path& path) {
  struct stat status {};
  if (::fstat(descriptor, &status) != 0) fail_system(errno, "examine", path.native());
  return status;
}

#ifdef __APPLE__
timespec modified_time(const struct stat& status) { return status.st_mtimespec; }
timespec changed_time(const struct stat& status) { return status.st_ctimespec; }
#else
timespec modified_time(const struct stat& status) { return status.st_mtim; }
timespec changed_time(const struct stat& status) { return status.st_ctim; }
#endif

}  // namespace

File File::standard_input() {
  const int descriptor = ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
  if (descriptor < 0) fail_system(errno, "read", "standard input");
  return {descriptor, "standard input"};
}

File::File(const std::filesystem::path& path, Open mode, const std::filesystem::path& name,
           Readers readers)
    : path_(name.empty() ? path : name),
      descriptor_(::open(path.c_str(), kOpenFlags[static_cast<size_t>(mode)] | O_CLOEXEC,
                         readers == Readers::kOwner ? 0600 : 0666)) {
  if (descriptor_ < 0) fail_system(errno, "open", path_.native());
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

size_t File::size() const {
  const struct stat status = status_of(descriptor_, path_);
  if (S_ISDIR(status.st_mode)) fail_system(EISDIR, "read", path_.native());
  return static_cast<size_t>(status.st_size);
}

FileStamp File::stamp() const {
  const struct stat status = status_of(descriptor_, path_);
  return {static_cast<size_t>(status.st_size),
          status.st_nlink,
          {modified_time(status).tv_sec, modified_time(status).tv_nsec},
          {changed_time(status).tv_sec, changed_time(status).tv_nsec}};
}

std::string File::identity() const {
  constexpr time_t kCoarsestClockSeconds = 2;
  const struct stat status = status_of(descriptor_, path_);
  if (changed_time(status).tv_sec + kCoarsestClockSeconds >= std::time(nullptr)) return {};
  return fmt::format("{}-{}-{}-{}.{}-{}.{}", status.st_dev, status.st_ino, status.st_size,
                     modified_time(status).tv_sec, modified_time(status).tv_nsec,
                     changed_time(status).tv_sec, changed_time(status).tv_nsec);
}

bool File::is_still_linked() const {
  struct stat opened {};
  struct stat named {};
  return ::fstat(descriptor_, &opened) == 0 && ::stat(path_.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino;
}

std::string File::read_at(size_t offset, size_t count) const {
  std::string bytes(count, '\0');
  size_t done = 0;
  while (done < count) {
    const ssize_t got =
        ::pread(descriptor_, &bytes[done], count - done, static_cast<off_t>(offset + done));
    if (got == 0) break;
    if (got < 0 && errno != EINTR) fail_system(errno, "read", path_.native());
    if (got > 0) done += static_cast<size_t>(got);
  }
  bytes.resize(done);
  return bytes;
}

size_t File::read_some(std::span<char> bytes) const {
  for (;;) {
    const ssize_t count = ::read(descriptor_, bytes.data(), bytes.size());
    if (count >= 0) return static_cast<size_t>(count);
    if (errno != EINTR) fail_system(errno, "read", path_.native());
  }
}

void File::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail_system(errno, "write", path_.native());
    bytes.remove_prefix(static_cast<size_t>(written));
  }
}

void File::rewind() {
  if (::lseek(descriptor_, 0, SEEK_SET) < 0) fail_system(errno, "go back in", path_.native());
}

void File::truncate() {
  if (::ftruncate(descriptor_, 0) != 0) fail_system(errno, "truncate", path_.native());
}

void File::extend_sparsely(size_t bytes) {
  if (::ftruncate(descriptor_, static_cast<off_t>(bytes)) != 0)
    fail_system(errno, "extend", path_.native());
}

void File::sync() {
  // Pipes and terminals cannot be synchronised, and need not be.
  if (::fsync(descriptor_) != 0 && errno != EINVAL && errno != ENOTSUP)
    fail_system(errno, "write", path_.native());
}

void File::lock(FunctionRef<void()> on_wait) {
  if (::flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return;
  if (errno == EWOULDBLOCK) on_wait();
  while (::flock(descriptor_, LOCK_EX) != 0) {
    if (errno != EINTR) fail_system(errno, "lock", path_.native());
  }
}

void File::mark_in_use() {
  while (::flock(descriptor_, LOCK_EX) != 0 && errno == EINTR) continue;
}

// The lock is a shared one, since NFS gives no other to a file that is open only for reading.
bool File::claim_if_unused() { return ::flock(descriptor_, LOCK_SH | LOCK_NB) == 0; }

// libstdc++'s directory_iterator ends the process if it runs out of memory.
std::vector<std::string> names_in(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(folder.c_str()), ::closedir);
  if (listing == nullptr) return names;
  while (const dirent* entry = ::readdir(listing.get())) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  return names;
}

bool is_special_file(const std::filesystem::path& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode);
}

std::optional<FileStatus> own_file_status(const std::filesystem::path& path) {
  struct stat status {};
  if (::lstat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_uid != ::geteuid())
    return std::nullopt;
  const auto time = std::chrono::seconds(modified_time(status).tv_sec) +
                    std::chrono::nanoseconds(modified_time(status).tv_nsec);
  using Clock = std::chrono::system_clock;
  return FileStatus{static_cast<size_t>(status.st_size),
                    Clock::time_point(std::chrono::floor<Clock::duration>(time))};
}

void set_modified_time(const std::filesystem::path& path,
                       std::chrono::system_clock::time_point time) {
  const auto count = std::chrono::nanoseconds(time.time_since_epoch()).count();
  const timespec times[2] = {{0, UTIME_OMIT}, {count / 1'000'000'000, count % 1'000'000'000}};
  ::utimensat(AT_FDCWD, path.c_str(), times, AT_SYMLINK_NOFOLLOW);
}

void make_private_folder(const std::filesystem::path& path) {
  if (path.empty() || is_present(path)) return;
  make_private_folder(path.parent_path());
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST)
    fail_system(errno, "create", path.native());
}

std::string make_temporary_folder(const std::string& name_prefix) {
  std::string path = std::filesystem::temp_directory_path() / (name_prefix + "XXXXXX");
  if (::mkdtemp(path.data()) == nullptr) fail_system(errno, "create", path);
  return path;
}

void move_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) fail_system(errno, "write", to.native());
}

bool is_plain_file_name(std::string_view name) {
  return !name.empty() && name != "." && name != ".." &&
         name.find_first_of(std::string_view("/\0", 2)) == name.npos;
}

bool is_out_of_space(int error_number) { return error_number == ENOSPC || error_number == EDQUOT; }

}  // namespace lockstep
