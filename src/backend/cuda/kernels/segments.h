// What attention's float and integer kernels share: finding keys, and merging their segments.
#pragma once

#include "backend/cuda/kernels/head.h"

namespace lockstep::cuda {

inline constexpr uint32_t kKeys = kSegmentKeys;
inline constexpr uint32_t kPartialValues = 2;  // after the largest score and the total

// A tile's queries, and the keys that any of them sees. Keys are numbered by slot, of which each
// kKeys make a segment. A slot is a position, unless the keys are listed: those count as if they
// followed the first without a gap.
struct TileKeys {
  LOCKSTEP_DEVICE explicit TileKeys(const Attention& a)
      : attention(a),
        tile(a.tiles[gpu::block_x() / static_cast<uint32_t>(a.placement.kv_heads)]),
        kv_head(gpu::block_x() % static_cast<uint32_t>(a.placement.kv_heads)),
        state(a.rows[row_of(0)]) {
    if (a.lists != nullptr) {
      const KeyList own = a.lists[row_of(0) - a.first_listed_row];
      list = own.keys;
      begin = own.count > 0 ? list[0] % kKeys : 0;
      end = begin + static_cast<uint32_t>(own.count);
      return;
    }
    for (uint32_t row = row_of(0); row <= row_of(tile.count - 1); ++row) {
      if (a.rows[row].begin == a.rows[row].end) continue;
      begin = end == 0 ? a.rows[row].begin : least(begin, a.rows[row].begin);
      end = most(end, a.rows[row].end);
    }
  }

  [[nodiscard]] LOCKSTEP_DEVICE uint32_t row_of(uint32_t query) const {
    return (tile.first + query) / attention.group;
  }
  [[nodiscard]] LOCKSTEP_DEVICE uint32_t head_of(uint32_t query) const {
    return kv_head * attention.group + (tile.first + query) % attention.group;
  }
  [[nodiscard]] LOCKSTEP_DEVICE float* vector_of(uint32_t query) const {
    return attention.queries[row_of(query)] +
           head_of(query) * attention.placement.layout.head_width;
  }
  [[nodiscard]] LOCKSTEP_DEVICE float* partial_of(uint32_t query, uint32_t segment) const {
    const size_t index =
        (size_t{gpu::block_x()} * attention.tile_queries + query) * attention.segments + segment;
    return attention.partials + index * (kPartialValues + attention.placement.layout.head_width);
  }
  // Whether a key or a value of the query's row is not finite. A whole warp must ask.
  [[nodiscard]] LOCKSTEP_DEVICE bool row_has_fault(uint32_t query) const {
    uint32_t fault = 0;
    for (uint32_t i = lane(); i < attention.fault_heads; i += kWarpThreads)
      fault |= attention.faults[size_t{row_of(query)} * attention.fault_heads + i];
    return most_in_lanes<kWarpThreads>(fault) != 0;
  }

  const Attention& attention;
  QueryTile tile;
  uint32_t kv_head;
  AttentionRow state;
  const uint32_t* list = nullptr;
  uint32_t begin = 0;
  uint32_t end = 0;
};

// How a later segment folds into a query's earlier ones. A total of zero means that there is no
// key.
struct Merging {
  float earlier_factor;
  float later_factor;
  uint32_t has_earlier;
  uint32_t has_later;

  // Also brings `largest` and `total` up to date.
  static LOCKSTEP_DEVICE Merging of(float& largest, float& total, float later_largest,
                                    float later_total) {
    const float both = most(largest, later_largest);
    const Merging merging = {maths::exp(largest - both), maths::exp(later_largest - both),
                             total != 0, later_total != 0};
    if (merging.has_later != 0) largest = merging.has_earlier != 0 ? both : later_largest;
    total = merging.apply(total, later_total);
    return merging;
  }
  [[nodiscard]] LOCKSTEP_DEVICE float apply(float earlier, float later) const {
    if (has_later == 0) return earlier;
    return has_earlier != 0 ? std::fma(earlier, earlier_factor, later * later_factor) : later;
  }
};

// One warp turns a query's sums into its output.
LOCKSTEP_DEVICE void finish(const TileKeys& keys, uint32_t query, float* sums, float largest,
                            float total) {
  const KvLayout& layout = keys.attention.placement.layout;
  const WarpHead head = {sums, static_cast<uint32_t>(layout.head_width)};
  const float* sinks = keys.attention.sinks;
  const float factor = definitions::softmax_factor(
      largest, total, sinks != nullptr ? sinks + keys.head_of(query) : nullptr);
  head.change_each([&](float sum, uint32_t) { return total == 0 ? 0 : sum * factor; });
  head.leave_stored_basis(layout);
  float* output = keys.vector_of(query);
  for (uint32_t i = lane(); i < head.width; i += kWarpThreads) output[i] = sums[i] + 0.0f;
}

// Null for a slot that no query sees.
LOCKSTEP_DEVICE const std::byte* find_key(const TileKeys& keys, uint32_t slot, uint32_t& position) {
  if (slot < keys.begin || slot >= keys.end) return nullptr;
  position = keys.list != nullptr ? keys.list[slot - keys.begin] : slot;
  return tile_of(keys.attention.placement, keys.state, keys.kv_head, position);
}

// The 16 threads of a tile's keys together fetch all of it.
LOCKSTEP_DEVICE void prefetch_key(const KvLayout& layout, const std::byte* tile,
                                  uint32_t position) {
  for (uint32_t at = position % kTileKeys * 128; tile != nullptr && at < layout.tile_bytes;
       at += kTileKeys * 128)
    gpu::prefetch(tile + at);
}

// Which keys of the segment from `first_slot` a query sees. One beyond the tile's end sees none.
struct VisibleKeys {
  LOCKSTEP_DEVICE VisibleKeys(const TileKeys& keys, uint32_t query, uint32_t segment_slot)
      : first_slot(segment_slot) {
    if (query >= keys.tile.count) return;
    const AttentionRow& row = keys.attention.rows[keys.row_of(query)];
    begin = keys.list != nullptr ? keys.begin : row.begin;
    end = keys.list != nullptr ? keys.end : row.end;
  }
  LOCKSTEP_DEVICE bool operator()(uint32_t key) const {
    return first_slot + key >= begin && first_slot + key < end;
  }

  uint32_t first_slot;
  uint32_t begin = 0;
  uint32_t end = 0;
};

// kPartialSums lanes take a query, whose scores lie `stride` apart.
LOCKSTEP_DEVICE float cap_and_find_largest(const TileKeys& keys, const VisibleKeys& sees,
                                           float* scores, uint32_t stride) {
  const uint32_t part = gpu::thread() % kPartialSums;
  if (const float cap = keys.attention.score_cap; cap != 0) {
    for (uint32_t key = part; key < kKeys; key += kPartialSums) {
      if (sees(key)) scores[key * stride] = definitions::cap_score(scores[key * stride], cap);
    }
  }
  float largest = -kInfinity;
  LOCKSTEP_UNROLL(8)
  for (uint32_t key = part; key < kKeys; key += kPartialSums) {
    if (sees(key)) largest = most(largest, scores[key * stride]);
  }
  return most_in_lanes<kPartialSums>(largest);
}

// A block's way through its segments. `Steps` has the shared memory and the arithmetic.
template <class Steps>
LOCKSTEP_DEVICE void attend_to_segments(const Attention& a) {
  const TileKeys keys(a);
  const KvLayout& layout = a.placement.layout;
  const auto width = static_cast<uint32_t>(layout.head_width);
  const typename Steps::Shared shared(width);
  uint32_t first_slot = (keys.begin / kKeys + gpu::block_y()) * kKeys;
  const uint32_t end_slot = a.partials != nullptr ? least(keys.end, first_slot + kKeys) : keys.end;
  if (a.partials != nullptr && first_slot >= end_slot) return;

  uint32_t position = 0;
  const std::byte* tile = find_key(keys, first_slot + gpu::thread(), position);
  if (keys.list == nullptr) prefetch_key(layout, tile, position);
  Steps::fetch_queries(keys, shared, width);
  gpu::barrier();
  for (; first_slot < end_slot; first_slot += kKeys) {
    Steps::score(layout, tile, position, shared);
    if (first_slot + kKeys < end_slot) {
      tile = find_key(keys, first_slot + kKeys + gpu::thread(), position);
      if (keys.list == nullptr) prefetch_key(layout, tile, position);
    }
    gpu::barrier();
    Steps::weigh(keys, first_slot, shared);
    gpu::barrier();
    Steps::add_weighted_values(layout, most(keys.begin, first_slot) - first_slot,
                               least(uint32_t{kKeys}, keys.end - first_slot), shared);
    gpu::barrier();
  }

  for (uint32_t q = warp(); q < keys.tile.count; q += kKeys / kWarpThreads) {
    if (a.partials == nullptr) {
      finish(keys, q, shared.sums + q * width, shared.largest[q], shared.totals[q]);
      continue;
    }
    float* partial = keys.partial_of(q, gpu::block_y());
    if (lane() < kPartialValues)
      partial[lane()] = lane() == 0 ? shared.largest[q] : shared.totals[q];
    for (uint32_t i = lane(); i < width; i += kWarpThreads)
      partial[kPartialValues + i] = shared.sums[q * width + i];
  }
}

}  // namespace lockstep::cuda
