// The operations on files that the standard library lacks, with typed errors.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/function_ref.h"

namespace lockstep {

// Who may read a file that is created. The umask applies too.
enum class Readers { kAnyone, kOwner };

enum class Open {
  kRead,
  kReadNoWait,    // does not wait for a named pipe's writer
  kReadNoFollow,  // the same, and refuses a symbolic link
  kFolder,        // only checks that the path is a readable folder
  kWrite,         // the file must exist
  kCreate,        // the file must not exist
  kAppend,        // reads too, and creates a missing file
};

// What tells one state of a file from another. Times are in seconds and nanoseconds.
struct FileStamp {
  size_t bytes = 0;
  size_t links = 0;
  std::pair<int64_t, int64_t> modified_at;  // of the contents; the owner can set it to anything
  std::pair<int64_t, int64_t> changed_at;   // of the contents, the names or the permissions
};

// An open file, which child processes do not inherit.
class File {
 public:
#ifdef _WIN32
  using Descriptor = intptr_t;  // a HANDLE
#else
  using Descriptor = int;
#endif

  static File standard_input();

  // Errors call the file `name`, if there is one.
  File(const std::filesystem::path& path, Open mode, const std::filesystem::path& name = {},
       Readers readers = Readers::kAnyone);
  File(File&& other) noexcept
      : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&&) = delete;
  ~File();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] Descriptor descriptor() const { return descriptor_; }
  [[nodiscard]] size_t size() const;
  [[nodiscard]] FileStamp stamp() const;
  // The file's device, inode, size and times, which any change to it alters. Empty if it has only
  // just changed, since a further change could then leave the same times.
  [[nodiscard]] std::string identity() const;
  // Whether path() still names this file, which another process may have deleted or replaced.
  [[nodiscard]] bool is_still_linked() const;

  // Up to `count` bytes from `offset`; fewer only where the file ends.
  [[nodiscard]] std::string read_at(size_t offset, size_t count) const;
  // Everything up to the end. More than `max_bytes` is an error.
  [[nodiscard]] std::string read_all(size_t max_bytes) const;

  // Writes all of `bytes` at the current offset.
  void write(std::string_view bytes);
  // Moves that offset to the start, which fails for a pipe.
  void rewind();
  void truncate();
  // Adds zeros up to that size, which take no room where the file system allows.
  void extend_sparsely(size_t bytes);
  // Waits until what was written is on the disk; some file systems report a full disk only here.
  void sync();
  // Holds an exclusive advisory lock until the file is closed. Calls `on_wait` before blocking.
  void lock(FunctionRef<void()> on_wait);
  // A mark lasts until the file is closed, or its process dies. A claim fails while there is a
  // mark, and makes a new mark wait. On a file system without locks, both fail silently.
  void mark_in_use();
  [[nodiscard]] bool claim_if_unused();

 private:
  File(Descriptor descriptor, std::filesystem::path name)
      : path_(std::move(name)), descriptor_(descriptor) {}

  // From the current offset. Returns how many bytes it read, which is none only at the end.
  [[nodiscard]] size_t read_some(std::span<char> bytes) const;

  std::filesystem::path path_;
  Descriptor descriptor_;
};

struct FileStatus {
  size_t bytes = 0;
  std::chrono::system_clock::time_point modified_at;
};

// Whether `path` leads to something that is not a regular file, such as a pipe or a device.
bool is_special_file(const std::filesystem::path& path);
// Nothing unless `path` is a regular file, not a link, that belongs to this process's user.
std::optional<FileStatus> own_file_status(const std::filesystem::path& path);
// Does not follow links, and ignores failure.
void set_modified_time(const std::filesystem::path& path,
                       std::chrono::system_clock::time_point time);
// Creates whichever of `path` and its parents are missing, for their owner alone.
void make_private_folder(const std::filesystem::path& path);
// A new, private folder in the system's place for temporary files.
std::string make_temporary_folder(const std::string& name_prefix);

// Atomically replaces whatever is at `to`.
void move_file(const std::filesystem::path& from, const std::filesystem::path& to);
// Whether a name from elsewhere can only mean an entry of the folder that it is joined to. On
// Windows, "a\b", "C:a" and "NUL" do not.
bool is_plain_file_name(std::string_view name);

// Whether an `errno` means that the disk is full or the user's quota is spent.
bool is_out_of_space(int error_number);

}  // namespace lockstep
