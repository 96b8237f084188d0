#include "unit/server/allocations.h"

#include <malloc.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <new>

namespace lockstep {
namespace {

std::atomic<size_t> allocation_count = 0;
std::atomic<size_t> first_failure = SIZE_MAX;
std::atomic<bool> keeps_failing = false;
thread_local bool is_spared = false;
thread_local size_t bytes_handled = 0;

#ifdef _WIN32
void* take_block(size_t bytes, size_t boundary) { return ::_aligned_malloc(bytes, boundary); }

size_t free_block(void* memory) {
  const size_t bytes =
      memory != nullptr ? ::_aligned_msize(memory, alignof(std::max_align_t), 0) : 0;
  ::_aligned_free(memory);
  return bytes;
}
#else
void* take_block(size_t bytes, size_t boundary) {
  void* memory = nullptr;
  return ::posix_memalign(&memory, boundary, bytes) == 0 ? memory : nullptr;
}

size_t free_block(void* memory) {
  const size_t bytes = ::malloc_usable_size(memory);
  std::free(memory);
  return bytes;
}
#endif

void* try_to_allocate(size_t bytes, std::align_val_t alignment = {}) {
  if (!is_spared) {
    const size_t first = first_failure;
    const size_t number = allocation_count++;
    if (number == first || (number > first && keeps_failing)) return nullptr;
  }
  bytes_handled += bytes;
  const size_t boundary = std::max(static_cast<size_t>(alignment), alignof(std::max_align_t));
  return take_block(std::max<size_t>(bytes, 1), boundary);
}

void* allocate(size_t bytes, std::align_val_t alignment = {}) {
  void* memory = try_to_allocate(bytes, alignment);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void deallocate(void* memory) { bytes_handled += free_block(memory); }

}  // namespace

FailingAllocations::FailingAllocations(size_t first, Shortage shortage) {
  is_spared = true;
  allocation_count = 0;
  keeps_failing = shortage == Shortage::kFromThenOn;
  first_failure = first;
}

FailingAllocations::~FailingAllocations() { first_failure = SIZE_MAX; }

size_t FailingAllocations::count() { return allocation_count; }

size_t bytes_handled_by_this_thread() { return bytes_handled; }

}  // namespace lockstep

// The JSON library leaks a few bytes when one of its constructors runs out of memory.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" int __lsan_is_turned_off() { return 1; }

// A sanitizer has its own version of each form, so none is left to its default.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(size_t bytes) { return lockstep::allocate(bytes); }
void* operator new[](size_t bytes) { return lockstep::allocate(bytes); }
void* operator new(size_t bytes, std::align_val_t to) { return lockstep::allocate(bytes, to); }
void* operator new[](size_t bytes, std::align_val_t to) { return lockstep::allocate(bytes, to); }
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return lockstep::try_to_allocate(bytes);
}
void* operator new[](size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return lockstep::try_to_allocate(bytes);
}
void operator delete(void* memory) noexcept { lockstep::deallocate(memory); }
void operator delete[](void* memory) noexcept { lockstep::deallocate(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { lockstep::deallocate(memory); }
void operator delete[](void* memory, size_t /*bytes*/) noexcept { lockstep::deallocate(memory); }
void operator delete(void* memory, std::align_val_t /*to*/) noexcept {
  lockstep::deallocate(memory);
}
void operator delete[](void* memory, std::align_val_t /*to*/) noexcept {
  lockstep::deallocate(memory);
}
void operator delete(void* memory, size_t /*bytes*/, std::align_val_t /*to*/) noexcept {
  lockstep::deallocate(memory);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
