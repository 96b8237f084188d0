// What layers hand to the back end: views of activations and of weights.
#pragma once

#include <cstddef>
#include <span>

#include "base/memory.h"
#include "kernels/kv_tile.h"
#include "kernels/matrix.h"
#include "lockstep/types.h"

namespace lockstep {

// `count` tokens' activations, `width` each.
struct Rows {
  float* data = nullptr;
  size_t count = 0;
  size_t width = 0;
  size_t stride = 0;

  // The extra cache line keeps rows whose width is a power of two out of each other's cache sets.
  static constexpr size_t stride_for(size_t row_width) { return round_up(row_width, 16) + 16; }

  float* operator[](size_t row) const { return data + row * stride; }
  [[nodiscard]] Rows slice(size_t first, size_t rows) const {
    return {data + first * stride, rows, width, stride};
  }
  [[nodiscard]] Rows columns(size_t first, size_t values) const {
    return {data + first, count, values, stride};
  }
};

struct Norm {
  enum class Kind { kRms, kLayer };

  Kind kind = Kind::kRms;
  float epsilon = 0;
  const float* weight = nullptr;
  const float* bias = nullptr;  // optional
};

struct Linear {
  Matrix matrix;
  const float* bias = nullptr;  // optional
};

// Rows to look up: a matrix's, where the output head shares them, or else a file's.
struct Table {
  const Matrix* shared = nullptr;
  WeightType type = WeightType::kF32;
  const std::byte* stored = nullptr;
};

// output = linear(input), or output += linear(input).
struct Projection {
  const Linear* linear;
  Rows output;
  bool accumulates = false;
};

enum class Activation { kSilu, kGelu };

// down(activation(gate(x)) * up(x)), or without `up`, down(activation(gate(x))).
struct FeedForward {
  const Linear* gate;
  const Linear* up;
  const Linear* down;
  Activation activation;
};

// Rotary angles are position * frequency; the cosines and sines are multiplied by `gain`.
struct RotaryFrequencies {
  std::span<const float> frequencies;
  float gain = 1;
};

// One sequence's consecutive rows in a step.
struct AttentionSpan {
  size_t first_row;
  size_t rows;
  Position start;
  std::span<std::byte* const> pages;  // from position 0
};

// Where one layer's tiles lie in each page: by head, then by position.
struct KvPlacement {
  KvLayout layout;
  size_t kv_heads;
  size_t page_tokens;
  size_t offset;

  [[nodiscard]] size_t bytes() const {
    return kv_heads * (page_tokens / kTileKeys) * layout.tile_bytes;
  }
  [[nodiscard]] std::byte* tile(const AttentionSpan& span, size_t head, size_t position) const {
    const size_t index = (head * page_tokens + position % page_tokens) / kTileKeys;
    return span.pages[position / page_tokens] + offset + index * layout.tile_bytes;
  }
};

// Norms and rotates the queries and keys, stores the keys and values, then replaces each query by
// its attention over the keys that it sees.
struct Attention {
  Rows queries;
  Rows keys;
  Rows values;
  const Norm* query_norm;  // optional, for each head
  const Norm* key_norm;
  Rows rotations;  // each row's cosines, then its sines; no width for no rotation
  float scale;
  KvPlacement placement;
  std::span<const AttentionSpan> spans;
  std::span<const KeyRange> visible;  // for each row, by absolute position
};

}  // namespace lockstep
