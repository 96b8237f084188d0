#include "state/page_pool.h"

#include <algorithm>
#include <utility>

namespace lockstep {
namespace {

constexpr size_t kLargeSlabBytes = 64 << 20;

size_t page_stride(size_t bytes) { return round_up(std::max<size_t>(bytes, 1), 64); }
size_t page_stride(const PagePart& part) { return page_stride(part.end - part.begin); }

// Each slab doubles the pool, until slabs are large.
size_t slab_pages(size_t pages_made, size_t page_bytes) {
  return std::min(std::max<size_t>(pages_made, 256),
                  divide_up(kLargeSlabBytes, page_stride(page_bytes)));
}

}  // namespace

size_t PagePool::most_bytes(size_t pages, size_t page_bytes) {
  return (pages + slab_pages(pages, page_bytes)) * page_stride(page_bytes);
}

std::byte* PagePool::address_on(size_t device, std::byte* page) const {
  if (device == 0) return page;
  const auto& [first_page, slab] = *std::prev(slabs_.upper_bound(page));
  const size_t index = static_cast<size_t>(page - first_page) / page_stride(parts_[0]);
  return slab[device].get() + index * page_stride(parts_[device]) - parts_[device].begin;
}

template <class Work>
void PagePool::for_each_part(std::byte* page, const Work& work) const {
  for (size_t device = 0; device < parts_.size(); ++device) {
    const auto& [memory, begin, end] = parts_[device];
    if (begin < end) work(*memory, address_on(device, page) + begin, end - begin, device);
  }
}

void PagePool::add_slab() {
  const size_t pages = slab_pages(pages_made_, page_bytes_);
  const bool is_large = pages * page_stride(page_bytes_) >= kLargeSlabBytes;
  Slab slab;
  for (const PagePart& part : parts_) {
    slab.push_back(part.memory->allocate(pages * page_stride(part),
                                         is_large ? Memory::Pages::kHuge : Memory::Pages::kSmall));
  }
  std::byte* first_page = slab[0].get() - parts_[0].begin;
  slabs_.emplace(first_page, std::move(slab));
  next_page_ = first_page;
  pages_left_ = pages;
}

Page PagePool::allocate() {
  if (free_.empty()) {
    if (pages_left_ == 0) add_slab();
    // The free list has room for every page, so that a page's destructor never allocates.
    if (free_.capacity() <= pages_made_) free_.reserve(2 * pages_made_ + 1);
    free_.push_back(std::exchange(next_page_, next_page_ + page_stride(parts_[0])));
    --pages_left_;
    ++pages_made_;
  }
  std::byte* data = free_.back();
  free_.pop_back();
  trimmed_ = std::min(trimmed_, free_.size());
  return {data, [this](std::byte* page) { free_.push_back(page); }};
}

Page PagePool::zeroed() {
  Page page = allocate();
  for_each_part(page.get(), [](BackendMemory& memory, std::byte* own, size_t bytes, size_t) {
    memory.fill(own, std::byte{0}, bytes);
  });
  return page;
}

Page PagePool::copy(const Page& page) {
  Page duplicate = allocate();
  for_each_part(
      page.get(), [&](BackendMemory& memory, std::byte* own, size_t bytes, size_t device) {
        memory.copy(own, address_on(device, duplicate.get()) + parts_[device].begin, bytes);
      });
  return duplicate;
}

Page PagePool::upload(const void* from_host) {
  Page page = allocate();
  for_each_part(
      page.get(), [&](BackendMemory& memory, std::byte* own, size_t bytes, size_t device) {
        memory.upload(static_cast<const std::byte*>(from_host) + parts_[device].begin, own, bytes);
      });
  return page;
}

void PagePool::download(const Page& page, std::byte* to_host) const {
  for_each_part(page.get(),
                [&](BackendMemory& memory, std::byte* own, size_t bytes, size_t device) {
                  memory.download(own, to_host + parts_[device].begin, bytes);
                });
}

void PagePool::trim() {
  for (; trimmed_ < free_.size(); ++trimmed_) {
    for_each_part(free_[trimmed_], [](BackendMemory& memory, std::byte* own, size_t bytes, size_t) {
      memory.discard(own, bytes);
    });
  }
}

}  // namespace lockstep
