#include "backend/cpu/kv_store.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "numerics/int8_attention.h"

namespace lockstep {
namespace {

template <class T>
void place(const KvLayout& layout, const T* key, const T* value, std::byte* tile, size_t slot) {
  T* keys = reinterpret_cast<T*>(tile) + slot;
  const size_t width = layout.head_width;
  for (size_t i = 0; i < width; ++i) keys[i * kTileKeys] = key[i];
  if (layout.is_latent) return;
  T* values = reinterpret_cast<T*>(tile + layout.values_offset) + slot * layout.padded_width;
  std::fill(std::copy_n(value, width, values), values + layout.padded_width, T{});
}

void round_to_q8_0(const KernelTable& kernels, const KvLayout& layout, float* head, int8_t* quants,
                   Half* scales, size_t scale_stride) {
  ActivationBlock blocks[kMaxHeadWidth / kBlockValues];
  kernels.hadamard(head, layout.hadamard_size(), layout.head_width);
  kernels.clamp(head, kLargestHalf * 127, layout.head_width);
  kernels.quantise(head, layout.head_width, blocks, 1);
  for (size_t b = 0; b < layout.blocks; ++b) {
    std::memcpy(quants + b * kBlockValues, blocks[b].quants, kBlockValues);
    scales[b * scale_stride] = to_half(blocks[b].scale);
  }
}

// `bytes` of each row, in pieces whose sizes the compiler knows.
template <size_t kPiece = kTileKeys * sizeof(float)>
void copy_columns(const std::byte* from, std::byte* to, size_t bytes, size_t rows, size_t stride) {
  const size_t taken = bytes & kPiece;
  for (size_t at = 0; taken > 0 && at < rows * stride; at += stride)
    std::memcpy(to + at, from + at, kPiece);
  if constexpr (kPiece > 1) copy_columns<kPiece / 2>(from + taken, to + taken, bytes, rows, stride);
}

void change_signs_and_gain(const KernelTable& kernels, float* x, size_t size) {
  static constexpr auto kSigns = [] {
    std::array<float, kMaxHeadWidth> signs{};
    for (size_t i = 0; i < signs.size(); ++i) signs[i] = definitions::rotation_sign(i);
    return signs;
  }();
  kernels.multiply_by(x, kSigns.data(), size);
  kernels.scale(x, definitions::rotation_gain(size), size);
}

// Other threads write the neighbouring bytes of a value at the same time, so each is stored alone.
void store_int8(const KernelTable& kernels, const KvLayout& layout, float* head, Int8Slot slot,
                std::byte* tile) {
  kernels.clamp(head, kLargestHalf, layout.head_width);
  enter_stored_basis(kernels, layout, head);
  int8_t quants[kMaxHeadWidth];
  std::fill(quants + layout.head_width, quants + layout.padded_width, 0);
  for (size_t part = 0; part < layout.blocks; ++part) {
    const auto [first, size] = layout.part(part);
    *reinterpret_cast<float*>(tile + slot.scale_offset(part)) =
        kernels.round_head_part(head + first, size, quants + first);
  }
  const size_t width = layout.padded_width;
  std::byte* to = tile + slot.elements;
  if (slot.element_stride == 1) {
    for (size_t i = 0; i < width; i += 4) std::memcpy(to + i * kTileKeys, quants + i, 4);
  } else {
    for (size_t i = 0; i < width; ++i) to[4 * i] = static_cast<std::byte>(quants[i]);
  }
}

void copy_int8_values(const KvLayout& layout, const std::byte* from, size_t from_slot,
                      std::byte* to, size_t to_slot, size_t count) {
  const size_t width = layout.padded_width;
  for (size_t done = 0; done < count;) {
    const std::byte* source = from + layout.int8_value(from_slot + done).elements;
    std::byte* target = to + layout.int8_value(to_slot + done).elements;
    if ((from_slot + done) % 4 == 0 && (to_slot + done) % 4 == 0 && done + 4 <= count) {
      std::memcpy(target, source, 4 * width);
      done += 4;
    } else {
      for (size_t i = 0; i < width; ++i) target[4 * i] = source[4 * i];
      ++done;
    }
  }
}

}  // namespace

void copy_keys_and_values(const KvLayout& layout, const std::byte* from, size_t from_slot,
                          std::byte* to, size_t to_slot, size_t count) {
  const auto copy_across = [&](size_t offset, size_t rows, size_t bytes) {
    copy_columns(from + offset + from_slot * bytes, to + offset + to_slot * bytes, count * bytes,
                 rows, kTileKeys * bytes);
  };
  const auto copy_along = [&](size_t offset, size_t bytes) {
    std::memcpy(to + offset + to_slot * bytes, from + offset + from_slot * bytes, count * bytes);
  };
  if (layout.type == KvType::kInt8) {
    copy_across(0, layout.padded_width / 4, 4);
    copy_across(layout.key_scales_offset, layout.blocks, sizeof(float));
    if (layout.is_latent) return;
    copy_along(layout.value_scales_offset, sizeof(float));
    return copy_int8_values(layout, from, from_slot, to, to_slot, count);
  }
  copy_across(0, layout.head_width, layout.element_bytes);
  if (layout.blocks > 0) copy_across(layout.key_scales_offset, layout.blocks, sizeof(Half));
  if (layout.is_latent) return;
  copy_along(layout.values_offset, layout.padded_width * layout.element_bytes);
  if (layout.blocks > 0) copy_along(layout.value_scales_offset, layout.blocks * sizeof(Half));
}

void store_key_and_value(const KernelTable& kernels, const KvLayout& layout, float* key,
                         float* value, std::byte* tile, size_t slot) {
  const size_t width = layout.head_width;
  if (layout.type == KvType::kInt8) {
    store_int8(kernels, layout, key, layout.int8_key(slot), tile);
    if (!layout.is_latent) store_int8(kernels, layout, value, layout.int8_value(slot), tile);
    return;
  }
  if (layout.type == KvType::kQ8_0) {
    int8_t quants[2][kMaxHeadWidth];
    Half* key_scales = reinterpret_cast<Half*>(tile + layout.key_scales_offset);
    Half* value_scales = reinterpret_cast<Half*>(tile + layout.value_scales_offset);
    round_to_q8_0(kernels, layout, key, quants[0], key_scales + slot, kTileKeys);
    if (!layout.is_latent)
      round_to_q8_0(kernels, layout, value, quants[1], value_scales + slot * layout.blocks, 1);
    return place(layout, quants[0], quants[1], tile, slot);
  }

  const bool is_half = layout.type == KvType::kF16;
  const float limit = is_half ? kLargestHalf : kLargestFloat;
  kernels.clamp(key, limit, width);
  if (!layout.is_latent) kernels.clamp(value, limit, width);
  if (!is_half) return place(layout, key, value, tile, slot);

  Half halves[2][kMaxHeadWidth];
  kernels.to_halves(key, width, halves[0]);
  if (!layout.is_latent) kernels.to_halves(value, width, halves[1]);
  place(layout, halves[0], halves[1], tile, slot);
}

void enter_stored_basis(const KernelTable& kernels, const KvLayout& layout, float* head) {
  if (layout.type == KvType::kQ8_0) {
    const size_t size = layout.hadamard_size();
    kernels.hadamard(head, size, layout.head_width);
    kernels.scale(head, 1.0f / static_cast<float>(size), layout.head_width);
  }
  if (layout.type != KvType::kInt8) return;
  for (size_t index = 0; index < definitions::rotation_count(layout); ++index) {
    const auto [first, size] = definitions::rotation_range(layout, index);
    change_signs_and_gain(kernels, head + first, size);
    kernels.hadamard(head + first, size, size);
  }
}

// q8_0's transform is its own inverse.
void leave_stored_basis(const KernelTable& kernels, const KvLayout& layout, float* head) {
  if (layout.type != KvType::kInt8) return enter_stored_basis(kernels, layout, head);
  for (size_t index = definitions::rotation_count(layout); index-- > 0;) {
    const auto [first, size] = definitions::rotation_range(layout, index);
    kernels.hadamard(head + first, size, size);
    change_signs_and_gain(kernels, head + first, size);
  }
}

void round_query(const KernelTable& kernels, const KvLayout& layout, const float* query,
                 Int8Query& rounded) {
  std::fill(rounded.quants + layout.head_width, rounded.quants + layout.padded_width, 0);
  rounded.has_fault = false;
  for (size_t part = 0; part < layout.blocks; ++part) {
    const auto [first, size] = layout.part(part);
    int8_t* quants = rounded.quants + first;
    const float scale = kernels.round_head_part(query + first, size, quants);
    rounded.has_fault |= std::isnan(scale);
    rounded.scales[part] = std::isnan(scale) ? 0 : scale;
    rounded.sums[part] = std::accumulate(quants, quants + size, 0);
  }
}

}  // namespace lockstep
