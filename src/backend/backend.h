// A back end owns memory, and runs whole operations on it. All back ends give the same bits.
#pragma once

#include <initializer_list>
#include <span>

#include "backend/memory.h"
#include "backend/operations.h"

namespace lockstep {

// One panel of a matrix whose memory has been allocated.
struct PanelRef {
  const Matrix* matrix;
  size_t index;
};

class Backend : public BackendMemory {
 public:
  // Makes room for operations on up to `rows` rows, with matrices of up to `inputs` inputs.
  virtual void reserve(size_t rows, size_t inputs) = 0;
  // Fills the scratch memory with NaN, so that a test can show that nothing stale is read.
  virtual void poison_scratch() = 0;

  // Fills panels from their matrices' sources.
  virtual void pack(std::span<const PanelRef> panels) = 0;
  // How much to pack in one call: about a huge page for each thread.
  [[nodiscard]] virtual size_t packing_bytes() const { return 2 << 20; }

  // The work may be left until a download, or finish(), needs it.
  void run(const Operation& operation);
  virtual void finish() {}
  // Raises kSystem if its device has failed for good. Any thread may call this, and it never waits.
  virtual void require_working() const {}

  // Adds the cost of each later operation to `profile`, unless it is null.
  void record_in(Profile* profile) { profile_ = profile; }

  // Shorthands for the above. On the host, rows lie back to back.
  void project(Rows input, const Norm* norm, std::initializer_list<Projection> projections,
               Stage stage = Stage::kProjections) {
    run(op::Project{input, norm, projections, stage});
  }
  void copy_rows(Rows from, Rows to) { run(op::Scale{from, 1, to}); }
  virtual void upload_rows(const float* from_host, Rows to);
  virtual void download_rows(Rows from, float* to_host);
  template <class T>
  Buffer upload_new(std::span<const T> values) {
    Buffer buffer = allocate(values.size_bytes(), Memory::Pages::kSmall);
    upload(values.data(), buffer.get(), values.size_bytes());
    return buffer;
  }

 private:
  virtual void compute(const Operation& operation) = 0;

  Profile* profile_ = nullptr;
};

// Room for rows of one width in a back end's memory.
class RowBuffer {
 public:
  RowBuffer() = default;
  RowBuffer(BackendMemory& memory, size_t rows, size_t width)
      : buffer_(memory.allocate(bytes_for(rows, width), Memory::Pages::kSmall)),
        rows_{reinterpret_cast<float*>(buffer_.get()), rows, width, Rows::stride_for(width)} {}

  static size_t bytes_for(size_t rows, size_t width) {
    return rows * Rows::stride_for(width) * sizeof(float);
  }
  [[nodiscard]] Rows first(size_t rows) const { return rows_.slice(0, rows); }
  // Like first(), but takes a new buffer if this one is too small.
  Rows fit(BackendMemory& memory, size_t rows, size_t width) {
    if (rows > rows_.count || width > rows_.width)
      *this = RowBuffer(memory, std::max(rows, rows_.count), std::max(width, rows_.width));
    return first(rows).columns(0, width);
  }
  // Sets every bit, which reads as NaN.
  void poison(BackendMemory& memory) const {
    memory.fill(buffer_.get(), std::byte{0xFF}, bytes_for(rows_.count, rows_.width));
  }

 private:
  Buffer buffer_;
  Rows rows_;
};

// The base of back ends whose memory is the host's own.
class HostBackend : public Backend {
 public:
  Buffer allocate(size_t bytes, Memory::Pages pages) override {
    const auto memory = std::make_shared<Memory>(bytes, pages);
    return {memory, memory->data()};
  }
  void discard(std::byte* data, size_t bytes) override { discard_memory(data, bytes); }
  void fill(std::byte* to, std::byte value, size_t bytes) override {
    std::fill_n(to, bytes, value);
  }
  void copy(const std::byte* from, std::byte* to, size_t bytes) override {
    std::copy_n(from, bytes, to);
  }
  void upload(const void* from_host, void* to, size_t bytes) override {
    copy(static_cast<const std::byte*>(from_host), static_cast<std::byte*>(to), bytes);
  }
  void download(const void* from, void* to_host, size_t bytes) override {
    upload(from, to_host, bytes);
  }
  void download_rows(Rows from, float* to_host) override {
    for (size_t row = 0; row < from.count; ++row)
      std::copy_n(from[row], from.width, to_host + row * from.width);
  }
};

}  // namespace lockstep
