#include "backend/cuda/queue.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"
#include "base/message_text.h"

namespace lockstep::cuda {
namespace {

constexpr size_t kChunkBytes = 1 << 20;
constexpr size_t kRecentLists = 12;
constexpr size_t kLongQueueBytes = 32 << 20;
constexpr size_t kLongQueueLaunches = 8192;
constexpr size_t kLargestStagedUpload = 64 << 10;

}  // namespace

// The module raises plain exceptions.
void Queue::on_device(FunctionRef<void()> call) {
  require_working();
  try {
    call();
  } catch (const std::runtime_error& error) {
    failure_ = error.what();
    has_failed_ = true;
    require_working();
  }
}

void Queue::require_working() const {
  if (has_failed_)
    fail(ErrorKind::kSystem, "the GPU {} failed: {}", properties().label(), failure_);
}

Queue::~Queue() {
  for (const Chunk& chunk : chunks_) device_->release(chunk.on_device);
  for (std::byte* data : retired_) device_->release(data);
}

std::byte* Queue::allocate(size_t bytes) {
  std::byte* data = nullptr;
  on_device([&] { data = device_->allocate(std::max<size_t>(bytes, 1)); });
  if (data == nullptr) {
    fail(ErrorKind::kLimit, "{} has no room for {} more; lower --gpu-ram, --cache-ram or --chunk",
         properties().label(), format_bytes(bytes));
  }
  return data;
}

const std::byte* Queue::stage_bytes(std::span<const std::byte> bytes) {
  for (const Staged& earlier : std::span(staged_).last(std::min(staged_.size(), kRecentLists))) {
    const Chunk& chunk = chunks_[earlier.chunk];
    if (std::ranges::equal(std::span(chunk.bytes).subspan(earlier.offset, earlier.bytes), bytes))
      return chunk.on_device + earlier.offset;
  }
  // Small lists get room to grow, so that the later ones stay put from step to step.
  const size_t room = bytes.size() > kChunkBytes
                          ? round_up(bytes.size(), 256)
                          : std::bit_ceil(std::max<size_t>(bytes.size(), 256));
  auto chunk = std::ranges::find_if(
      chunks_, [&](const Chunk& each) { return each.bytes.size() + room <= each.capacity; });
  if (chunk == chunks_.end()) {
    const size_t capacity = std::bit_ceil(std::max(room, kChunkBytes));
    chunk = chunks_.insert(chunk, {allocate(capacity), capacity});
  }
  const size_t offset = chunk->bytes.size();
  chunk->bytes.insert(chunk->bytes.end(), bytes.begin(), bytes.end());
  chunk->bytes.resize(offset + room);
  staged_.push_back({static_cast<size_t>(chunk - chunks_.begin()), offset, bytes.size()});
  staged_bytes_ += room;
  return chunk->on_device + offset;
}

void Queue::add(uint32_t kernel, const Grid& grid, std::span<const std::byte> arguments) {
  if (grid.blocks_x == 0 || grid.blocks_y == 0) return;
  if (grid.shared_bytes > properties().shared_bytes) {
    fail(ErrorKind::kUnsupported, "a layer of this model needs {} of shared memory, but {} has {}",
         format_bytes(grid.shared_bytes), properties().label(),
         format_bytes(properties().shared_bytes));
  }
  launches_.push_back({kernel, grid, to_u32(arguments_.size()), to_u32(arguments.size())});
  arguments_.insert(arguments_.end(), arguments.begin(), arguments.end());
  arguments_.resize(round_up(arguments_.size(), 16));
}

void Queue::send() {
  const auto forget = [&] {
    launches_.clear();
    arguments_.clear();
    staged_.clear();
    staged_bytes_ = 0;
    for (Chunk& chunk : chunks_) chunk.bytes.clear();
  };
  try {
    on_device([&] {
      for (const Chunk& chunk : chunks_) {
        if (!chunk.bytes.empty())
          device_->upload(chunk.bytes.data(), chunk.on_device, chunk.bytes.size());
      }
      if (!launches_.empty()) device_->launch(launches_, arguments_);
    });
  } catch (...) {
    has_failed_ = true;
    forget();
    throw;
  }
  forget();
  for (std::byte* data : std::exchange(retired_, {})) device_->release(data);
}

void Queue::send_if_long() {
  if (staged_bytes_ > kLongQueueBytes || launches_.size() > kLongQueueLaunches) send();
}

// A small upload joins the queue, so that it does not cut a step in two.
void Queue::upload(const void* from_host, void* to, size_t bytes) {
  if (bytes <= kLargestStagedUpload) {
    move_bytes(*this, {stage_bytes({static_cast<const std::byte*>(from_host), bytes}),
                       static_cast<std::byte*>(to), bytes});
    return send_if_long();
  }
  send();
  on_device([&] { device_->upload(from_host, to, bytes); });
}

void Queue::download(const void* from, void* to_host, size_t bytes) {
  send();
  on_device([&] { device_->download(from, to_host, bytes); });
}

void Scratch::grow(size_t bytes) {
  bytes = std::max(bytes, bytes_ + bytes_ / 2);
  queue_.retire(std::exchange(data_, queue_.allocate(bytes)));
  bytes_ = bytes;
}

void Scratch::poison() { move_bytes(queue_, {nullptr, data_, bytes_, std::byte{0xFF}}); }

void move_bytes(Queue& queue, const MoveBytes& move) {
  const size_t blocks =
      std::min(divide_up(move.bytes, 16 * 256), 16 * queue.properties().multiprocessors);
  queue.launch({.blocks_x = to_u32(blocks)}, move);
}

}  // namespace lockstep::cuda
