#include "state/page_pool.h"

#include <algorithm>

namespace lockstep {

Page PagePool::allocate() {
  if (free_.empty()) {
    const size_t stride = round_up(std::max<size_t>(page_bytes_, 1), 64);
    if (slabs_.empty() || slab_used_ == slabs_.back().size()) {
      constexpr size_t kLargeSlabBytes = 64 << 20;
      const size_t bytes = std::min(kLargeSlabBytes, std::max<size_t>(pages_made_, 256) * stride);
      slabs_.emplace_back(round_up(bytes, stride),
                          bytes == kLargeSlabBytes ? Memory::Pages::kHuge : Memory::Pages::kSmall);
      slab_used_ = 0;
    }
    // With room for every page, giving one back cannot fail.
    if (free_.capacity() <= pages_made_) free_.reserve(2 * pages_made_ + 1);
    free_.push_back(slabs_.back().data() + slab_used_);
    slab_used_ += stride;
    ++pages_made_;
  }
  std::byte* data = free_.back();
  free_.pop_back();
  trimmed_ = std::min(trimmed_, free_.size());
  return {data, [this](std::byte* page) { free_.push_back(page); }};
}

void PagePool::trim() {
  for (; trimmed_ < free_.size(); ++trimmed_) discard_memory(free_[trimmed_], page_bytes_);
}

Page PagePool::copy(const Page& page) {
  Page duplicate = allocate();
  std::copy_n(page.get(), page_bytes_, duplicate.get());
  return duplicate;
}

}  // namespace lockstep
