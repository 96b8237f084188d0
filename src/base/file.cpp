#include "base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <ctime>

#include "base/error.h"

namespace lockstep {
namespace {

void refuse_lfs_pointer(const std::filesystem::path& path, std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs")) {
    fail(ErrorKind::kCorrupt, "{} is a Git LFS pointer, not the file itself; run `git lfs pull`",
         path.string());
  }
}

std::string identity_of(const File& file) {
  constexpr time_t kCoarsestClockSeconds = 2;
  struct stat status {};
  if (::fstat(file.descriptor(), &status) != 0) fail_system(errno, "examine", file.path().native());
  if (status.st_ctim.tv_sec + kCoarsestClockSeconds >= std::time(nullptr)) return {};
  return fmt::format("{}-{}-{}-{}.{}-{}.{}", status.st_dev, status.st_ino, status.st_size,
                     status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
                     status.st_ctim.tv_nsec);
}

}  // namespace

File::File(const std::filesystem::path& path, int flags, const std::filesystem::path& name,
           Readers readers)
    : path_(name.empty() ? path : name),
      descriptor_(
          ::open(path.c_str(), flags | O_CLOEXEC, readers == Readers::kOwner ? 0600 : 0666)) {
  if (descriptor_ < 0) fail_system(errno, "open", path_.native());
}

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

size_t File::size() const {
  struct stat status {};
  if (::fstat(descriptor_, &status) != 0) fail_system(errno, "examine", path_.native());
  if (S_ISDIR(status.st_mode)) fail_system(EISDIR, "read", path_.native());
  return static_cast<size_t>(status.st_size);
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

void File::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) fail_system(errno, "write", path_.native());
    bytes.remove_prefix(static_cast<size_t>(written));
  }
}

void File::sync() {
  // Pipes and terminals cannot be synchronised, and need not be.
  if (::fsync(descriptor_) != 0 && errno != EINVAL) fail_system(errno, "write", path_.native());
}

std::string read_all(int descriptor, std::string_view name, size_t max_bytes) {
  std::string bytes;
  std::array<char, 1 << 16> buffer;
  for (;;) {
    const ssize_t count = ::read(descriptor, buffer.data(), buffer.size());
    if (count == 0) return bytes;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_system(errno, "read", name);
    bytes.append(buffer.data(), static_cast<size_t>(count));
    if (bytes.size() > max_bytes) {
      fail(ErrorKind::kLimit, "{} is larger than the limit of {} bytes", name, max_bytes);
    }
  }
}

std::string read_text_file(const std::filesystem::path& path, size_t max_bytes) {
  const File file(path, O_RDONLY);
  std::string text = read_all(file.descriptor(), path.native(), max_bytes);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    fail(ErrorKind::kUnsupported, "{} is UTF-16 text; save it as UTF-8", path.string());
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  refuse_lfs_pointer(path, text);
  return text;
}

bool is_present(const std::filesystem::path& path) {
  struct stat status {};
  return ::lstat(path.c_str(), &status) == 0;
}

MappedFile::MappedFile(const std::filesystem::path& path) {
  const File file(path, O_RDONLY | O_NONBLOCK);
  const size_t size = file.size();
  if (size == 0) return;
  identity_ = identity_of(file);
  std::array<char, 32> start{};
  if (::pread(file.descriptor(), start.data(), start.size(), 0) < 0) {
    fail_system(errno, "read", path.native());
  }
  refuse_lfs_pointer(path, {start.data(), start.size()});
  void* data = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (data == MAP_FAILED) fail_system(errno, "map", path.native());
  bytes_ = {static_cast<const char*>(data), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void MappedFile::release(std::string_view part) const {
  const auto page = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  const size_t slack = static_cast<size_t>(part.data() - bytes_.data()) % page;
  ::madvise(const_cast<char*>(part.data() - slack), part.size() + slack, MADV_DONTNEED);
}

}  // namespace lockstep
