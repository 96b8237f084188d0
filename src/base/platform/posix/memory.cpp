#include "base/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

#include "base/error.h"
#include "base/platform/posix/kernel.h"

namespace lockstep {

Memory::Memory(size_t bytes, Pages pages) : size_(bytes) {
  if (bytes == 0) return;
  constexpr size_t kHugePageBytes = size_t{2} << 20;
  const auto page = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  const size_t alignment = pages == Pages::kHuge ? kHugePageBytes : page;
  const size_t kept = round_up(bytes, page);
  const size_t slack = alignment - page;
  void* mapping =
      ::mmap(nullptr, kept + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) {
    const int error_number = errno;
    fail_system(error_number, "allocate", fmt::format("{} MiB", divide_up(bytes, 1 << 20)));
  }
  const auto address = reinterpret_cast<uintptr_t>(mapping);
  const size_t before = round_up(address, alignment) - address;
  data_ = static_cast<std::byte*>(mapping) + before;
  if (before > 0) ::munmap(mapping, before);
  if (slack > before) ::munmap(data() + kept, slack - before);
  advise_kernel(data_, kept, pages);
}

Memory::~Memory() {
  if (data_ != nullptr) ::munmap(data_, size_);
}

void discard_memory(std::byte* data, size_t bytes) {
  const auto page = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  const auto address = reinterpret_cast<uintptr_t>(data);
  const size_t before = round_up(address, page) - address;
  if (bytes >= before + page) drop_pages(data + before, (bytes - before) / page * page);
}

}  // namespace lockstep
