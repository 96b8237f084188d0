#include "state/page_pool.h"

#include <algorithm>

namespace lockstep {

PagePool::PagePool(size_t page_tokens, size_t page_bytes)
    : page_tokens_(page_tokens), page_bytes_(round_up(std::max<size_t>(page_bytes, 1), 64)) {}

Page PagePool::allocate() {
  if (free_.empty()) {
    constexpr size_t kSlabBytes = 64 << 20;
    if (slabs_.empty() || slab_used_ == slabs_.back().size()) {
      slabs_.emplace_back(round_up(kSlabBytes, page_bytes_), Memory::Pages::kHuge);
      slab_used_ = 0;
    }
    // With room for every page, giving one back cannot fail.
    if (free_.capacity() <= pages_made_) free_.reserve(2 * pages_made_ + 1);
    free_.push_back(slabs_.back().data() + slab_used_);
    slab_used_ += page_bytes_;
    ++pages_made_;
  }
  std::byte* data = free_.back();
  free_.pop_back();
  return {data, [this](std::byte* page) { free_.push_back(page); }};
}

}  // namespace lockstep
