// A back end whose memory the host cannot read, as if it were a GPU's. Its pages are protected
// except while one of its own calls runs, so any other access is a segmentation fault.
#pragma once

#include <memory>
#include <new>

#include "backend/backend.h"
#include "support/system_calls.h"

namespace lockstep {

class ProtectedBackend final : public Backend {
 public:
  // `inner` does the work, and must be one whose memory is the host's.
  explicit ProtectedBackend(std::shared_ptr<Backend> inner) : inner_(std::move(inner)) {}

  // Nothing is reused, and new memory reads as NaN.
  Buffer allocate(size_t bytes, Memory::Pages /*pages*/) override {
    std::byte* data = arena_.data() + used_;
    if (round_up(bytes, kPage) > arena_.size() - used_) throw std::bad_alloc();
    used_ += round_up(bytes, kPage);
    fill(data, std::byte{0xFF}, bytes);
    return {data, [](std::byte*) {}};
  }
  void discard(std::byte* data, size_t bytes) override { fill(data, std::byte{0xFF}, bytes); }
  void fill(std::byte* to, std::byte value, size_t bytes) override {
    unlocked([&] { inner_->fill(to, value, bytes); });
  }
  void copy(const std::byte* from, std::byte* to, size_t bytes) override {
    unlocked([&] { inner_->copy(from, to, bytes); });
  }
  void upload(const void* from_host, void* to, size_t bytes) override {
    unlocked([&] { inner_->upload(from_host, to, bytes); });
  }
  void download(const void* from, void* to_host, size_t bytes) override {
    unlocked([&] { inner_->download(from, to_host, bytes); });
  }
  void reserve(size_t rows, size_t inputs) override { inner_->reserve(rows, inputs); }
  void poison_scratch() override { inner_->poison_scratch(); }
  void pack(std::span<const PanelRef> panels) override {
    unlocked([&] { inner_->pack(panels); });
  }

 private:
  static constexpr size_t kPage = 64 << 10;  // a multiple of every system's

  void compute(const Operation& operation) override {
    unlocked([&] { inner_->run(operation); });
  }

  template <class Call>
  void unlocked(const Call& call) {
    const std::lock_guard lock(mutex_);
    allow_access(arena_.data(), used_, true);
    call();
    allow_access(arena_.data(), used_, false);
  }

  std::shared_ptr<Backend> inner_;
  Memory arena_{256 << 20, Memory::Pages::kHuge};
  size_t used_ = 0;
  std::mutex mutex_;
};

}  // namespace lockstep
