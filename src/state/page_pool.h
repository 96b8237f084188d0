// Blocks of state, all of one size, in the memory of one back end or of several.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <vector>

#include "backend/memory.h"

namespace lockstep {

// Shared ownership of one block, which returns to its pool with the last owner. What a new one
// holds is unspecified. Its address is for the first device.
using Page = std::shared_ptr<std::byte>;

// The bytes of each page that one device holds. Layers add their offsets in the whole page to an
// address, so a page's address on a device is where it would start if all of it were there.
struct PagePart {
  BackendMemory* memory;
  size_t begin;
  size_t end;
};

// Takes memory from the system only as pages are asked for, and keeps it for reuse until it is
// trimmed. It must outlive its pages.
class PagePool {
 public:
  // There is a part for each device.
  PagePool(std::vector<PagePart> parts, size_t page_bytes)
      : parts_(std::move(parts)), page_bytes_(page_bytes) {}
  PagePool(const PagePool&) = delete;
  PagePool& operator=(const PagePool&) = delete;

  // What a pool may take for so many pages, since it takes room for several at a time.
  static size_t most_bytes(size_t pages, size_t page_bytes);

  [[nodiscard]] size_t page_bytes() const { return page_bytes_; }
  [[nodiscard]] size_t pages_in_use() const { return pages_made_ - free_.size(); }
  [[nodiscard]] size_t pages_made() const { return pages_made_; }
  // Of the pages in use, and the free ones that have not been trimmed.
  [[nodiscard]] size_t resident_bytes() const { return (pages_made_ - trimmed_) * page_bytes_; }
  // From a page's address on the first device.
  [[nodiscard]] std::byte* address_on(size_t device, std::byte* page) const;

  Page allocate();
  Page zeroed();
  Page copy(const Page& page);
  // On the host, a page is whole, however many devices share it.
  Page upload(const void* from_host);
  void download(const Page& page, std::byte* to_host) const;
  // Gives the free pages' memory back to the system.
  void trim();

 private:
  // Room for a number of pages: a buffer on each device.
  using Slab = std::vector<Buffer>;

  void add_slab();
  // Calls `work` for each device that holds some of the page, with that device's memory, the
  // address and number of its bytes, and its index.
  template <class Work>
  void for_each_part(std::byte* page, const Work& work) const;

  std::vector<PagePart> parts_;
  size_t page_bytes_;
  std::map<std::byte*, Slab> slabs_;  // by the address of the first page in each
  std::byte* next_page_ = nullptr;
  size_t pages_left_ = 0;  // in the latest slab
  size_t pages_made_ = 0;
  std::vector<std::byte*> free_;
  size_t trimmed_ = 0;  // the first so many of free_
};

}  // namespace lockstep
