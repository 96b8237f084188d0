// A file's bytes in memory, which stay readable even if the file is cut short.
#pragma once

#include <atomic>
#include <cstddef>
#include <string_view>

#include "base/platform/file.h"

namespace lockstep {

// Reading a page that the file has lost, or that the disk cannot supply, raises SIGBUS, or on
// Windows an exception. A handler then puts zeros in place of the whole mapping, so that the reader
// can finish and ask is_lost().
class Mapping {
 public:
  // Maps the file's first `bytes`, read-only.
  Mapping(const File& file, size_t bytes);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  [[nodiscard]] std::string_view bytes() const { return bytes_; }
  [[nodiscard]] bool is_lost() const { return is_lost_; }

  // Puts the handler first again, in case the host program has since installed its own. That one
  // still gets every SIGBUS that is not about a Mapping.
  static void catch_faults();

 private:
  static bool replace_with_zeros(const void* address);

  std::string_view bytes_;
  std::atomic<bool> is_lost_ = false;
  Mapping* next_ = nullptr;  // in the handler's list
};

// Takes part of a mapping out of the process's resident memory. It stays readable.
void release_mapped(std::string_view part);

}  // namespace lockstep
