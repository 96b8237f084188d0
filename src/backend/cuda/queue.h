// The work that has been asked of a GPU but not yet sent. A whole step is sent at once, when its
// results are needed, so that the device can run it as one graph.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "backend/cuda/arguments.h"
#include "backend/cuda/device.h"
#include "base/function_ref.h"

namespace lockstep::cuda {

inline constexpr size_t kMostBlocksAlongY = 65535;

inline uint32_t to_u32(size_t value) { return static_cast<uint32_t>(value); }

// A grid with a thread for each element of `rows` rows.
inline Grid element_grid(size_t rows, size_t width) {
  const size_t threads = std::clamp<size_t>(round_up(width, kWarpThreads), kWarpThreads, 256);
  return {to_u32(rows), to_u32(divide_up(width, threads)), to_u32(threads)};
}

class Queue {
 public:
  explicit Queue(std::shared_ptr<Device> device) : device_(std::move(device)) {}
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;
  ~Queue();

  [[nodiscard]] const DeviceProperties& properties() const { return device_->properties(); }

  // Raises kSystem once the device has failed, as every later call on it does. The lost work may
  // have been any caller's, such as a copy for the cache. Any thread may call this.
  void require_working() const;

  // Raises kLimit if the device is full.
  std::byte* allocate(size_t bytes);
  // The memory is released once the launches so far, which may use it, have been sent.
  void retire(std::byte* data) { retired_.push_back(data); }

  // Copies a list for the launches of the current operation. A step's layers ask for the same few
  // lists again and again, and get the same copy.
  template <class T>
  const T* stage(std::span<const T> items) {
    return reinterpret_cast<const T*>(stage_bytes(std::as_bytes(items)));
  }

  // An empty grid launches nothing. Raises kUnsupported if it needs more shared memory than there
  // is.
  template <class Arguments>
  void launch(const Grid& grid, const Arguments& arguments, size_t variant = 0) {
    add(kernel_id<Arguments>(variant), grid, std::as_bytes(std::span(&arguments, 1)));
  }

  // These end the life of what has been staged, so they come only between operations.
  void send();
  void send_if_long();
  void release_retired() {
    if (!retired_.empty()) send();
  }
  void upload(const void* from_host, void* to, size_t bytes);
  void download(const void* from, void* to_host, size_t bytes);

 private:
  // Staged lists, and the device memory that they go to.
  struct Chunk {
    std::byte* on_device;
    size_t capacity;
    std::vector<std::byte> bytes;
  };
  struct Staged {
    size_t chunk;
    size_t offset;
    size_t bytes;
  };

  void on_device(FunctionRef<void()> call);
  const std::byte* stage_bytes(std::span<const std::byte> bytes);
  void add(uint32_t kernel, const Grid& grid, std::span<const std::byte> arguments);

  std::shared_ptr<Device> device_;
  std::vector<Launch> launches_;
  std::vector<std::byte> arguments_;
  std::vector<Chunk> chunks_;
  std::vector<Staged> staged_;
  size_t staged_bytes_ = 0;
  std::vector<std::byte*> retired_;
  std::string failure_ = "a batch was lost";  // not written once has_failed_ is set
  std::atomic<bool> has_failed_ = false;
};

// Device memory that one operation uses, and the next may use again.
class Scratch {
 public:
  explicit Scratch(Queue& queue) : queue_(queue) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { queue_.retire(data_); }

  template <class T>
  T* get(size_t count) {
    if (count * sizeof(T) > bytes_) grow(count * sizeof(T));
    return reinterpret_cast<T*>(data_);
  }
  // Each row is aligned to 16 bytes.
  Rows rows(size_t count, size_t width) {
    const size_t stride = round_up(width, 4);
    return {get<float>(count * stride), count, width, stride};
  }
  void poison();

 private:
  void grow(size_t bytes);

  Queue& queue_;
  std::byte* data_ = nullptr;
  size_t bytes_ = 0;
};

void move_bytes(Queue& queue, const MoveBytes& move);

}  // namespace lockstep::cuda
