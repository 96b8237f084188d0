// Attention over one segment of keys, the merging of segments, and an indexer's scores.
#include <algorithm>
#include <cmath>

#include "backend/cpu/scalar/scalar.h"

namespace lockstep::scalar {
namespace {

void attend(const KvLayout& layout, const SegmentTiles& tiles, const SegmentQuery& query,
            float score_cap, float* partial) {
  const auto [begin, end] = query.keys;
  float scores[kSegmentKeys] = {};
  float largest = -kInfinity;
  for (size_t key = begin; key < end; ++key) {
    for (size_t i = 0; i < layout.head_width; ++i) {
      scores[key] = std::fma(layout.read(tiles[key / kTileKeys], layout.key(key), i),
                             query.vector[i], scores[key]);
    }
    if (score_cap != 0) scores[key] = definitions::cap_score(scores[key], score_cap);
    largest = std::max(largest, scores[key]);
  }

  float sums[kPartialSums] = {};
  float* values = partial + kPartialValues;
  std::fill_n(values, layout.padded_width, 0.0f);
  for (size_t key = begin; key < end; ++key) {
    const float weight = maths::exp(scores[key] - largest);
    sums[key % kPartialSums] += weight;
    for (size_t i = 0; i < layout.head_width; ++i) {
      values[i] =
          std::fma(layout.read(tiles[key / kTileKeys], layout.value(key), i), weight, values[i]);
    }
  }
  partial[kPartialLargest] = largest + 0.0f;  // either zero may win a maximum
  partial[kPartialTotal] = definitions::add_partial_sums(sums);
}

void attend_segment(const KvLayout& layout, const SegmentTiles& tiles, const SegmentQuery* queries,
                    size_t count, float score_cap, float* partials) {
  for (size_t q = 0; q < count; ++q) {
    attend(layout, tiles, queries[q], score_cap, partials + q * partial_floats(layout));
  }
}

void merge_partials(const KvLayout& layout, float* earlier, const float* later, size_t count) {
  const size_t stride = partial_floats(layout);
  for (size_t q = 0; q < count; ++q, earlier += stride, later += stride) {
    if (later[kPartialTotal] == 0) continue;
    if (earlier[kPartialTotal] == 0) {
      std::copy_n(later, stride, earlier);
      continue;
    }
    const float largest = std::max(earlier[kPartialLargest], later[kPartialLargest]);
    const float earlier_factor = maths::exp(earlier[kPartialLargest] - largest);
    const float later_factor = maths::exp(later[kPartialLargest] - largest);
    const auto combine = [&](size_t i) {
      earlier[i] = std::fma(earlier[i], earlier_factor, later[i] * later_factor);
    };
    earlier[kPartialLargest] = largest;
    combine(kPartialTotal);
    for (size_t i = kPartialValues; i < stride; ++i) combine(i);
  }
}

void score_blocks(const IndexQuery& query, const std::byte* const* tiles, size_t count,
                  float* scores) {
  for (size_t block = 0; block < count * kIndexLanes; ++block) {
    scores[block] = 0;
    for (size_t head = 0; head < query.head_count; ++head) {
      float chain = 0;
      for (size_t i = 0; i < query.width; ++i) {
        const float key = stored_float(query.is_half, tiles[block / kIndexLanes],
                                       i * kIndexLanes + block % kIndexLanes);
        chain = std::fma(key, query.heads[head * query.width + i], chain);
      }
      if (chain > 0) scores[block] += chain;
    }
  }
}

}  // namespace

void install_attention(KernelTable& table) {
  table.attend_segment = attend_segment;
  table.merge_partials = merge_partials;
  table.score_blocks = score_blocks;
}

}  // namespace lockstep::scalar
