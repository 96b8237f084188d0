// An open file. What is done to a file by its name is in paths.cpp.
#include "base/platform/file.h"

#include "base/error.h"
#include "base/platform/windows/file_time.h"
#include "base/platform/windows/ownership.h"
#include "base/platform/windows/win32.h"

#include <winioctl.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace lockstep {
namespace {

struct OpenMode {
  DWORD access;
  DWORD creation;
  DWORD flags = 0;
};

// In the order of Open's enumerators.
constexpr auto kOpenModes = std::to_array<OpenMode>({
    {GENERIC_READ, OPEN_EXISTING},
    {GENERIC_READ, OPEN_EXISTING},
    {GENERIC_READ, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT},
    {GENERIC_READ, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS},
    {GENERIC_WRITE | FILE_READ_ATTRIBUTES, OPEN_EXISTING},
    {GENERIC_WRITE | FILE_READ_ATTRIBUTES, CREATE_NEW},
    {GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS},
});

constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
constexpr size_t kMaxBytesInACall = 64 << 20;

// A lock also forbids others to read its bytes, so a mark is on a byte that no file reaches. A
// lock file has no contents, and huggingface_hub locks its first byte.
constexpr uint64_t kMarkedByte = uint64_t{1} << 62;
constexpr uint64_t kLockedByte = 0;

OVERLAPPED at_offset(uint64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return place;
}

bool lock_byte(const File& file, uint64_t offset, DWORD flags) {
  OVERLAPPED place = at_offset(offset);
  return ::LockFileEx(handle_of(file), flags, 0, 1, 0, &place) != 0;
}

void require(BOOL has_succeeded, std::string_view action, const File& file) {
  if (has_succeeded) return;
  const DWORD code = ::GetLastError();
  fail_win32(code, action, file.path().string());
}

bool is_on_disk(const File& file) { return ::GetFileType(handle_of(file)) == FILE_TYPE_DISK; }

template <class Record>
Record examine(const File& file, FILE_INFO_BY_HANDLE_CLASS kind) {
  Record record{};
  if (!is_on_disk(file)) return record;
  require(::GetFileInformationByHandleEx(handle_of(file), kind, &record, sizeof record), "examine",
          file);
  return record;
}

// The volume and the number within it. Empty if the file system has none to give.
std::string file_number(HANDLE file) {
  BY_HANDLE_FILE_INFORMATION record{};
  if (!::GetFileInformationByHandle(file, &record)) return {};
  return fmt::format("{}-{}-{}", record.dwVolumeSerialNumber, record.nFileIndexHigh,
                     record.nFileIndexLow);
}

std::pair<int64_t, int64_t> in_seconds_and_nanoseconds(LARGE_INTEGER file_time) {
  const FileTicks time = since_1970(file_time.QuadPart);
  const auto seconds = std::chrono::floor<std::chrono::seconds>(time);
  return {seconds.count(), std::chrono::nanoseconds(time - seconds).count()};
}

HANDLE copy_of_standard_input() {
  HANDLE copy = nullptr;
  const HANDLE process = ::GetCurrentProcess();
  return ::DuplicateHandle(process, ::GetStdHandle(STD_INPUT_HANDLE), process, &copy, 0, FALSE,
                           DUPLICATE_SAME_ACCESS)
             ? copy
             : INVALID_HANDLE_VALUE;
}

// Scripts that were written for Linux name these two devices.
HANDLE open_handle(const std::filesystem::path& path, Open mode, Readers readers) {
  if (path == "/dev/stdin") return copy_of_standard_input();
  const auto [access, creation, flags] = kOpenModes[static_cast<size_t>(mode)];
  return ::CreateFileW(path == "/dev/null" ? L"NUL" : path.c_str(), access, kShareAll,
                       readers == Readers::kOwner ? owner_only() : nullptr, creation, flags,
                       nullptr);
}

void move_offset(const File& file, int64_t offset, DWORD origin, std::string_view action) {
  require(::SetFilePointerEx(handle_of(file), {.QuadPart = offset}, nullptr, origin), action, file);
}

}  // namespace

File File::standard_input() { return {"/dev/stdin", Open::kRead, "standard input"}; }

// It calls another constructor, so that the destructor closes the handle if this one throws.
File::File(const std::filesystem::path& path, Open mode, const std::filesystem::path& name,
           Readers readers)
    : File(-1, name.empty() ? path : name) {
  descriptor_ = reinterpret_cast<intptr_t>(open_handle(path, mode, readers));
  if (descriptor_ == -1) {
    const DWORD code = ::GetLastError();
    if (std::error_code ignored; mode != Open::kFolder && is_directory(path, ignored))
      fail_system(EISDIR, "read", path_.string());
    fail_win32(code, "open", path_.string());
  }
  if (mode == Open::kAppend) move_offset(*this, 0, FILE_END, "open");
  if (mode != Open::kFolder && mode != Open::kReadNoFollow) return;
  const DWORD attributes = examine<FILE_BASIC_INFO>(*this, FileBasicInfo).FileAttributes;
  if (mode == Open::kFolder && (attributes & FILE_ATTRIBUTE_DIRECTORY) == 0)
    fail_system(ENOTDIR, "open", path_.string());
  if (std::error_code ignored; mode == Open::kReadNoFollow &&
                               (attributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 &&
                               is_symlink(path, ignored))
    fail_system(ELOOP, "open", path_.string());
}

File::~File() {
  if (descriptor_ != -1) ::CloseHandle(handle_of(*this));
}

size_t File::size() const {
  return examine<FILE_STANDARD_INFO>(*this, FileStandardInfo).EndOfFile.QuadPart;
}

FileStamp File::stamp() const {
  const auto sizes = examine<FILE_STANDARD_INFO>(*this, FileStandardInfo);
  const auto times = examine<FILE_BASIC_INFO>(*this, FileBasicInfo);
  return {static_cast<size_t>(sizes.EndOfFile.QuadPart), sizes.NumberOfLinks,
          in_seconds_and_nanoseconds(times.LastWriteTime),
          in_seconds_and_nanoseconds(times.ChangeTime)};
}

// FAT keeps no time of the last change, and without one a file has no identity.
std::string File::identity() const {
  constexpr time_t kCoarsestClockSeconds = 2;
  const FileStamp now = stamp();
  const std::string number = file_number(handle_of(*this));
  if (number.empty() || now.changed_at.first <= 0 ||
      now.changed_at.first + kCoarsestClockSeconds >= std::time(nullptr))
    return {};
  return fmt::format("{}-{}-{}.{}-{}.{}", number, now.bytes, now.modified_at.first,
                     now.modified_at.second, now.changed_at.first, now.changed_at.second);
}

bool File::is_still_linked() const {
  const OwnedHandle named(::CreateFileW(path_.c_str(), FILE_READ_ATTRIBUTES, kShareAll, nullptr,
                                        OPEN_EXISTING, 0, nullptr));
  return named.get() != INVALID_HANDLE_VALUE &&
         file_number(named.get()) == file_number(handle_of(*this));
}

// Unlike pread(), this leaves the offset where it stopped. A file that is open for appending is
// read to its end before it is written.
std::string File::read_at(size_t offset, size_t count) const {
  std::string bytes(count, '\0');
  size_t done = 0;
  while (done < count) {
    OVERLAPPED place = at_offset(offset + done);
    DWORD got = 0;
    require(::ReadFile(handle_of(*this), &bytes[done], std::min(count - done, kMaxBytesInACall),
                       &got, &place) ||
                ::GetLastError() == ERROR_HANDLE_EOF,
            "read", *this);
    if (got == 0) break;
    done += got;
  }
  bytes.resize(done);
  return bytes;
}

// A pipe's writer may send an empty message, which is not the end while the pipe is still open.
size_t File::read_some(std::span<char> bytes) const {
  for (;;) {
    DWORD got = 0;
    const BOOL has_read = ::ReadFile(handle_of(*this), bytes.data(), bytes.size(), &got, nullptr);
    if (!has_read && ::GetLastError() == ERROR_BROKEN_PIPE) return 0;
    require(has_read, "read", *this);
    if (got > 0 || !::PeekNamedPipe(handle_of(*this), nullptr, 0, nullptr, nullptr, nullptr))
      return got;
  }
}

void File::write(std::string_view bytes) {
  while (!bytes.empty()) {
    DWORD written = 0;
    require(::WriteFile(handle_of(*this), bytes.data(), std::min(bytes.size(), kMaxBytesInACall),
                        &written, nullptr),
            "write", *this);
    bytes.remove_prefix(written);
  }
}

void File::rewind() {
  if (!is_on_disk(*this)) fail_system(ESPIPE, "go back in", path_.string());
  move_offset(*this, 0, FILE_BEGIN, "go back in");
}

void File::truncate() {
  move_offset(*this, 0, FILE_BEGIN, "truncate");
  require(::SetEndOfFile(handle_of(*this)), "truncate", *this);
}

void File::extend_sparsely(size_t bytes) {
  DWORD ignored = 0;
  ::DeviceIoControl(handle_of(*this), FSCTL_SET_SPARSE, nullptr, 0, nullptr, 0, &ignored, nullptr);
  move_offset(*this, static_cast<int64_t>(bytes), FILE_BEGIN, "extend");
  require(::SetEndOfFile(handle_of(*this)), "extend", *this);
}

void File::sync() {
  if (is_on_disk(*this)) require(::FlushFileBuffers(handle_of(*this)), "write", *this);
}

void File::lock(FunctionRef<void()> on_wait) {
  if (lock_byte(*this, kLockedByte, LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY)) return;
  if (::GetLastError() == ERROR_LOCK_VIOLATION) on_wait();
  require(lock_byte(*this, kLockedByte, LOCKFILE_EXCLUSIVE_LOCK), "lock", *this);
}

void File::mark_in_use() { lock_byte(*this, kMarkedByte, LOCKFILE_EXCLUSIVE_LOCK); }

bool File::claim_if_unused() { return lock_byte(*this, kMarkedByte, LOCKFILE_FAIL_IMMEDIATELY); }

}  // namespace lockstep
