// Reading, mapping and writing files, with typed errors.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace lockstep {

// Of a file that is created; the umask applies too.
enum class Readers { kAnyone, kOwner };

// An open file descriptor.
class File {
 public:
  // `flags` are those of open(2); O_CLOEXEC is added. Errors call the file `name`, if there is one.
  File(const std::filesystem::path& path, int flags, const std::filesystem::path& name = {},
       Readers readers = Readers::kAnyone);
  File(File&& other) noexcept
      : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&&) = delete;
  ~File();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] size_t size() const;

  // Up to `count` bytes from `offset`; fewer only where the file ends.
  [[nodiscard]] std::string read_at(size_t offset, size_t count) const;
  // Writes all of `bytes` at the current offset.
  void write(std::string_view bytes);
  // Waits until what was written is on the disk; some file systems report a full disk only here.
  void sync();

 private:
  std::filesystem::path path_;
  int descriptor_;
};

// Everything up to the end of `descriptor`; more than `max_bytes` is an error that names `name`.
std::string read_all(int descriptor, std::string_view name, size_t max_bytes);

// A whole text file, without its UTF-8 byte order mark. UTF-16 and Git LFS pointers are refused.
std::string read_text_file(const std::filesystem::path& path, size_t max_bytes);

// Whether `path` exists; a link to nothing counts, so that reading it reports the missing target.
bool is_present(const std::filesystem::path& path);

// A whole file, mapped read-only. A Git LFS pointer is refused.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  [[nodiscard]] std::string_view bytes() const { return bytes_; }

  // The file's device, inode, size and times when it was mapped, which any change to it alters.
  // Empty if it had only just changed, since a further change could then leave the same times.
  [[nodiscard]] const std::string& identity() const { return identity_; }

  // Takes `part` of bytes() out of the process's resident memory. It stays readable.
  void release(std::string_view part) const;

 private:
  std::string_view bytes_;
  std::string identity_;
};

}  // namespace lockstep
