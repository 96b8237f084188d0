#include "base/platform/posix/kernel.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <mutex>

#include "base/platform/cpu.h"
#include "base/platform/linux/numa.h"
#include "base/platform/system.h"

namespace lockstep {

void advise_kernel(void* data, size_t bytes, Memory::Pages pages) {
  ::madvise(data, bytes, pages == Memory::Pages::kHuge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
  if (pages != Memory::Pages::kHuge) return;
  if (const std::set<size_t> nodes = nodes_of(allowed_cpus()); nodes.size() > 1)
    interleave_memory(data, bytes, nodes);
}

void drop_pages(void* data, size_t bytes) { ::madvise(data, bytes, MADV_DONTNEED); }

// The system call is made directly, since a library that wraps mmap() may not be safe in a handler.
bool map_zeros_over(const void* data, size_t bytes) {
  return ::syscall(SYS_mmap, data, bytes, long{PROT_READ},
                   long{MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED}, -1L, 0L) != -1;
}

// glibc has gettid() only since 2.30.
bool is_main_thread() { return ::syscall(SYS_gettid) == ::getpid(); }

// Setting the threshold also stops it, and the one for trimming a heap's end, from growing.
void return_large_blocks_when_freed() { ::mallopt(M_MMAP_THRESHOLD, 4 << 20); }

// Where another allocator serves the program, as under a sanitizer or with LD_PRELOAD, the first
// call here is what sets up the C library's own, and two threads must not do that at once.
void return_free_pages() {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  ::malloc_trim(0);
}

}  // namespace lockstep
