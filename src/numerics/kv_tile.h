// How keys, values and recurrent state lie in memory. This is also the format of stored state.
#pragma once

#include <bit>
#include <cstddef>

#include "base/integers.h"
#include "lockstep/options.h"
#include "numerics/constants.h"
#include "numerics/definitions.h"

namespace lockstep {

inline constexpr size_t kTileKeys = 16;
inline constexpr size_t kMaxHeadWidth = 576;

LOCKSTEP_PORTABLE float stored_float(bool is_half, const std::byte* array, size_t index) {
  return is_half ? widen(reinterpret_cast<const Half*>(array)[index])
                 : reinterpret_cast<const float*>(array)[index];
}

// Rounds to the stored type, and makes the value finite.
LOCKSTEP_PORTABLE void store_float(bool is_half, std::byte* array, size_t index, float value) {
  if (is_half) {
    reinterpret_cast<Half*>(array)[index] = to_half(definitions::clamp(value, kLargestHalf));
  } else {
    reinterpret_cast<float*>(array)[index] = definitions::clamp(value, kLargestFloat);
  }
}

// One position's key or value in a tile: the byte offsets of its first element and its first scale,
// and how many items lie from one of either to the next.
struct KvSlot {
  size_t elements;
  size_t scales;
  size_t stride;
};

// The same in an int8 tile, where elements lie four by four and each part of a head has a scale.
struct Int8Slot {
  size_t elements;
  size_t quad_stride;
  size_t element_stride;
  size_t scales;

  [[nodiscard]] constexpr size_t quant_offset(size_t i) const {
    return elements + i / 4 * quad_stride + i % 4 * element_stride;
  }
  [[nodiscard]] constexpr size_t scale_offset(size_t part) const {
    return scales + part * kTileKeys * sizeof(float);
  }
  [[nodiscard]] constexpr int quant(const std::byte* tile, size_t i) const {
    return static_cast<int8_t>(tile[quant_offset(i)]);
  }
  [[nodiscard]] LOCKSTEP_PORTABLE float scale(const std::byte* tile, size_t part) const {
    return *reinterpret_cast<const float*>(tile + scale_offset(part));
  }
};

// Consecutive elements of a head.
struct HeadPart {
  size_t first;
  size_t size;
};
inline constexpr size_t kMostHeadParts = 2;

// In a latent cache, each key is also its own value.
enum class KvKind { kKeysAndValues, kLatent };

// A tile holds 16 consecutive positions of one head:
//
//   keys          [head_width][16]      one position in each lane, as scores are summed over width
//   values        [16][padded_width]    one element in each lane, as outputs are summed over keys
//   key scales    [blocks][16]          float16, for q8_0 only
//   value scales  [16][blocks]
//
// In int8, each lane has the four bytes that one step of a dot product takes:
//
//   keys          [padded_width / 4][16][4 elements]
//   values        [4][padded_width][4 positions]
//   key scales    [blocks][16]          float32, for each part of the head
//   value scales  [blocks][16]
//
// A latent cache's tile has only the keys and their scales.
struct KvLayout {
  KvLayout(KvType kv_type, size_t width, KvKind kind = KvKind::kKeysAndValues)
      : type(kv_type),
        is_latent(kind == KvKind::kLatent),
        head_width(width),
        padded_width(round_up(width, 16)),
        blocks(type == KvType::kQ8_0 ? divide_up(width, kBlockValues) : 0) {
    element_bytes = type == KvType::kF32 ? 4 : type == KvType::kF16 ? 2 : 1;
    const bool is_int8 = type == KvType::kInt8;
    const size_t rest = width - std::bit_floor(width);
    if (is_int8 && is_latent && rest >= 16 && std::has_single_bit(rest)) split = rest;
    if (is_int8) blocks = split > 0 ? 2 : 1;
    const size_t scale_bytes = is_int8 ? sizeof(float) : sizeof(Half);
    values_offset = round_up((is_int8 ? padded_width : width) * kTileKeys * element_bytes, 64);
    const size_t values = is_latent ? 0 : kTileKeys;
    key_scales_offset = values_offset + values * padded_width * element_bytes;
    value_scales_offset = key_scales_offset + blocks * kTileKeys * scale_bytes;
    tile_bytes = value_scales_offset + blocks * values * scale_bytes;
  }

  // These three are for int8, and the others for the other types.
  [[nodiscard]] constexpr Int8Slot int8_key(size_t position) const {
    const size_t slot = position % kTileKeys;
    return {4 * slot, 4 * kTileKeys, 1, key_scales_offset + slot * sizeof(float)};
  }
  [[nodiscard]] constexpr Int8Slot int8_value(size_t position) const {
    if (is_latent) return int8_key(position);
    const size_t slot = position % kTileKeys;
    return {values_offset + slot / 4 * 4 * padded_width + slot % 4, 16, 4,
            value_scales_offset + slot * sizeof(float)};
  }
  [[nodiscard]] constexpr HeadPart part(size_t index) const {
    return index + 1 < blocks ? HeadPart{0, split} : HeadPart{split, head_width - split};
  }

  [[nodiscard]] constexpr KvSlot key(size_t position) const {
    const size_t slot = position % kTileKeys;
    return {slot * element_bytes, key_scales_offset + slot * sizeof(Half), kTileKeys};
  }
  [[nodiscard]] constexpr KvSlot value(size_t position) const {
    if (is_latent) return key(position);
    const size_t slot = position % kTileKeys;
    return {values_offset + slot * padded_width * element_bytes,
            value_scales_offset + slot * blocks * sizeof(Half), 1};
  }
  // The exact value of element i.
  [[nodiscard]] LOCKSTEP_PORTABLE float read(const std::byte* tile, KvSlot slot, size_t i) const {
    if (type != KvType::kQ8_0)
      return stored_float(type == KvType::kF16, tile + slot.elements, i * slot.stride);
    const auto quant = static_cast<int8_t>(tile[slot.elements + i * slot.stride]);
    return stored_float(true, tile + slot.scales, i / kBlockValues * slot.stride) *
           static_cast<float>(quant);
  }
  // For q8_0: the largest power of two that divides the head's width.
  [[nodiscard]] constexpr size_t hadamard_size() const { return head_width & (~head_width + 1); }

  KvType type;
  bool is_latent;
  size_t head_width;
  size_t padded_width;  // the padding is written as zeros
  size_t blocks;        // that have a scale each
  // In int8, where a latent head's second part starts, or 0. The rotary elements before it can be
  // far larger than the latent ones, so they are rounded apart.
  size_t split = 0;
  size_t element_bytes;
  size_t values_offset;
  size_t key_scales_offset;
  size_t value_scales_offset;
  size_t tile_bytes;
};

// The keys that a query sees, from `begin` up to `end`.
struct KeyRange {
  size_t begin = 0;
  size_t end = 0;
};

// An indexer's keys are held in tiles of [width][kIndexLanes], with a block of tokens in each lane.
inline constexpr size_t kIndexLanes = 8;

// A head's recurrent state is a matrix of keys by values, held in strips: [key][kStripValues].
inline constexpr size_t kStripValues = 32;

}  // namespace lockstep
