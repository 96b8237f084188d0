// The engine's own attention, over keys that a caller supplies and may select, as a reference for
// other kernels. A query's result has the same bits whatever other queries come with it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "lockstep/error.h"
#include "lockstep/options.h"

namespace lockstep {

// Query i stands at position `first_position + i`, and key j at position j. A query attends to the
// keys that are no later than it, within its window, selected and not masked; to none, it gives
// zeros.
struct AttentionInputs {
  size_t heads = 1;
  size_t kv_heads = 1;  // each serves an equal run of the heads
  size_t head_width = 0;
  std::span<const float> queries;  // [query][head][head_width]
  std::span<const float> keys;     // [key][KV head][head_width]
  std::span<const float> values;

  // [query][any count] of keys' ids, in any order and perhaps repeated; -1 stands for none.
  std::optional<std::span<const int64_t>> selected;
  // Rows of `mask_columns`, for each query or one for all, with 0 for a hidden key. Column j means
  // key j, so there must be one for each key, and any more are ignored.
  std::span<const uint8_t> mask;
  std::optional<size_t> mask_columns;

  std::optional<size_t> first_position;  // by default, the last query stands at the last key
  size_t window = 0;                     // which counts the query's own key; 0 for none
  std::optional<float> scale;            // by default, 1 / sqrt(head_width)
  KvType kv = KvType::kF32;              // what keys and values are rounded to
  std::optional<size_t> threads;
  std::optional<Isa> isa;
};

// Returns [query][head][head_width]. Raises kInvalidArgument for a shape that does not fit or an id
// beyond the keys, and kNumeric if a query, or a key or value that it attends to, is not finite.
std::vector<float> attention(const AttentionInputs& inputs);

}  // namespace lockstep
