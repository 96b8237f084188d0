// What macOS does differently from Linux.
#include "base/platform/posix/kernel.h"

#include <mach/mach.h>
#include <malloc/malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysctl.h>

#include <algorithm>
#include <cstring>

#include "base/host_memory.h"
#include "base/platform/cpu.h"
#include "base/platform/stack.h"
#include "base/platform/system.h"

namespace lockstep {
namespace {

// Zero if the system has no such value.
template <class Number>
size_t system_number(const char* name) {
  Number number = 0;
  size_t size = sizeof number;
  return ::sysctlbyname(name, &number, &size, nullptr, 0) == 0 ? number : 0;
}

bool map_anew(const void* data, size_t bytes, int protection) {
  return ::mmap(const_cast<void*>(data), bytes, protection, MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1,
                0) != MAP_FAILED;
}

}  // namespace

// Apple silicon has one size of page and one memory controller.
void advise_kernel(void* /*data*/, size_t /*bytes*/, Memory::Pages /*pages*/) {}

// After madvise(), the pages could still have their old contents.
void drop_pages(void* data, size_t bytes) {
  if (!map_anew(data, bytes, PROT_READ | PROT_WRITE)) std::memset(data, 0, bytes);
}

bool map_zeros_over(const void* data, size_t bytes) { return map_anew(data, bytes, PROT_READ); }

bool is_main_thread() { return ::pthread_main_np() != 0; }

void run_with_large_stack(FunctionRef<void()> work) {
  pthread_attr_t attributes;
  ::pthread_attr_init(&attributes);
  ::pthread_attr_setstacksize(&attributes, 8 << 20);
  const auto start = [](void* given) -> void* {
    (*static_cast<FunctionRef<void()>*>(given))();
    return nullptr;
  };
  pthread_t thread{};
  const bool has_started = ::pthread_create(&thread, &attributes, start, &work) == 0;
  ::pthread_attr_destroy(&attributes);
  has_started ? static_cast<void>(::pthread_join(thread, nullptr)) : work();
}

// The allocator already maps each large block by itself.
void return_large_blocks_when_freed() {}
void return_free_pages() { ::malloc_zone_pressure_relief(nullptr, 0); }

// There are no affinity masks.
std::set<size_t> allowed_cpus() { return {}; }

// Level 0 is the performance cores. A job waits for its last task, so an efficiency core would cost
// more time than it saves.
size_t allowed_cores() {
  const size_t fast = system_number<uint32_t>("hw.perflevel0.physicalcpu");
  return fast > 0 ? fast : system_number<uint32_t>("hw.physicalcpu");
}

// What is in use is counted as Activity Monitor counts it: the programs' own pages that cannot be
// purged, the wired pages and the compressed ones.
size_t available_memory_bytes() {
  const size_t total = system_number<uint64_t>("hw.memsize");
  static const host_t host = ::mach_host_self();
  vm_statistics64_data_t pages{};
  mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
  if (::host_statistics64(host, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count) !=
      KERN_SUCCESS)
    return total;
  const size_t own =
      pages.internal_page_count - std::min(pages.internal_page_count, pages.purgeable_count);
  const size_t used = (own + pages.wire_count + pages.compressor_page_count) * vm_page_size;
  return total - std::min(total, used);
}

size_t peak_resident_bytes() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  return static_cast<size_t>(usage.ru_maxrss);  // in bytes here, unlike on Linux
}

}  // namespace lockstep
