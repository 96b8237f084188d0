// One head's values in shared memory, worked on by one warp.
#pragma once

#include "backend/cuda/kernels/kernel.h"
#include "numerics/int8_attention.h"

namespace lockstep::cuda {

// Each of these ends with all the lanes able to read all the values.
struct WarpHead {
  template <class Change>
  LOCKSTEP_DEVICE void change_each(const Change& change) const {
    for (uint32_t i = lane(); i < width; i += kWarpThreads) x[i] = change(x[i], i);
    gpu::warp_barrier();
  }

  LOCKSTEP_DEVICE void hadamard(size_t size) const {
    for (uint32_t distance = 1; distance < size; distance *= 2) {
      for (uint32_t i = lane(); i < width; i += kWarpThreads) {
        if ((i & distance) != 0) continue;
        const float first = x[i];
        const float second = x[i + distance];
        x[i] = first + second;
        x[i + distance] = first - second;
      }
      gpu::warp_barrier();
    }
  }

  // Into the basis in which q8_0 and int8 are stored.
  LOCKSTEP_DEVICE void enter_stored_basis(const KvLayout& layout) const {
    if (layout.type == KvType::kQ8_0) {
      hadamard(layout.hadamard_size());
      const float factor = 1.0f / static_cast<float>(layout.hadamard_size());
      change_each([&](float value, uint32_t) { return value * factor; });
    }
    if (layout.type != KvType::kInt8) return;
    for (size_t index = 0; index < definitions::rotation_count(layout); ++index) {
      const WarpHead range = within(definitions::rotation_range(layout, index));
      range.change_signs_and_gain();
      range.hadamard(range.width);
    }
  }

  // q8_0's transform is its own inverse.
  LOCKSTEP_DEVICE void leave_stored_basis(const KvLayout& layout) const {
    if (layout.type != KvType::kInt8) return enter_stored_basis(layout);
    for (size_t index = definitions::rotation_count(layout); index-- > 0;) {
      const WarpHead range = within(definitions::rotation_range(layout, index));
      range.hadamard(range.width);
      range.change_signs_and_gain();
    }
  }

  LOCKSTEP_DEVICE void change_signs_and_gain() const {
    const float gain = definitions::rotation_gain(width);
    change_each(
        [&](float value, uint32_t i) { return value * definitions::rotation_sign(i) * gain; });
  }

  [[nodiscard]] LOCKSTEP_DEVICE WarpHead within(HeadPart part) const {
    return {x + part.first, static_cast<uint32_t>(part.size)};
  }

  // NaN if any value is.
  [[nodiscard]] LOCKSTEP_DEVICE float largest_magnitude() const {
    uint32_t largest = 0;
    for (uint32_t i = lane(); i < width; i += kWarpThreads)
      largest = most(largest, Quantiser::magnitude_bits(x[i]));
    return std::bit_cast<float>(most_in_lanes<kWarpThreads>(largest));
  }

  float* x;
  uint32_t width;
};

// The tile that holds one position of one KV head.
LOCKSTEP_DEVICE std::byte* tile_of(const KvPlacement& placement, const AttentionRow& row,
                                   uint32_t head, uint32_t position) {
  const auto page_tokens = static_cast<uint32_t>(placement.page_tokens);
  const size_t index = (head * page_tokens + position % page_tokens) / kTileKeys;
  return gpu::global(row.pages[position / page_tokens - row.first_page]) + placement.offset +
         index * placement.layout.tile_bytes;
}

}  // namespace lockstep::cuda
