// Large allocations, straight from the system.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include "base/integers.h"

namespace lockstep {

// Zeroed, page-aligned memory that costs nothing until it is touched.
class Memory {
 public:
  // Huge pages speed up streaming, but make each first touch cost 2 MiB. Every thread streams
  // them, so they are spread over the NUMA nodes that the process runs on, for all their bandwidth.
  enum class Pages { kSmall, kHuge };

  Memory() = default;
  explicit Memory(size_t bytes, Pages pages = Pages::kSmall);
  Memory(Memory&& other) noexcept { swap(other); }
  Memory& operator=(Memory&& other) noexcept {
    swap(other);
    return *this;
  }
  ~Memory();

  template <class T = std::byte>
  [[nodiscard]] T* data() const {
    return static_cast<T*>(data_);
  }
  [[nodiscard]] size_t size() const { return size_; }

  // Sets every bit, which every float type reads as NaN.
  void poison() const { std::fill_n(data(), size_, std::byte{0xFF}); }

 private:
  void swap(Memory& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

  void* data_ = nullptr;
  size_t size_ = 0;
};

// Gives the system back the whole pages within part of a Memory. They read as zeros afterwards.
void discard_memory(std::byte* data, size_t bytes);

// The most memory that this process has had resident.
size_t peak_resident_bytes();

}  // namespace lockstep
