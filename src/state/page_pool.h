// Blocks of state, all of one size.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "base/memory.h"

namespace lockstep {

// Shared ownership of one block, which returns to its pool with the last owner. What a new one
// holds is unspecified.
using Page = std::shared_ptr<std::byte>;

// Takes memory from the system only as pages are asked for, and keeps it for reuse. It must
// outlive its pages.
class PagePool {
 public:
  explicit PagePool(size_t page_bytes) : page_bytes_(page_bytes) {}
  PagePool(const PagePool&) = delete;
  PagePool& operator=(const PagePool&) = delete;

  [[nodiscard]] size_t page_bytes() const { return page_bytes_; }
  [[nodiscard]] size_t pages_in_use() const { return pages_made_ - free_.size(); }
  [[nodiscard]] size_t pages_made() const { return pages_made_; }

  Page allocate();
  Page copy(const Page& page);

 private:
  size_t page_bytes_;
  std::vector<Memory> slabs_;
  size_t slab_used_ = 0;  // bytes of the last slab
  size_t pages_made_ = 0;
  std::vector<std::byte*> free_;
};

}  // namespace lockstep
