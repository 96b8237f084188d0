// Attention in integers, over one segment of keys.
#include "numerics/int8_attention.h"

#include "backend/cpu/scalar/scalar.h"

namespace lockstep::scalar {
namespace {

float score_of(const KvLayout& layout, const std::byte* tile, size_t key, const Int8Query& query) {
  const Int8Slot slot = layout.int8_key(key);
  float score = 0;
  for (size_t part = 0; part < layout.blocks; ++part) {
    const auto [first, size] = layout.part(part);
    int dot = 0;
    for (size_t i = first; i < first + size; ++i) dot += slot.quant(tile, i) * query.quants[i];
    score = definitions::add_to_score(score, dot, slot.scale(tile, part), query.scales[part]);
  }
  return score;
}

void add_values(const KvLayout& layout, const SegmentTiles& tiles, KeyRange keys,
                const float* weights, size_t part, float* values) {
  float products[kSegmentKeys] = {};
  for (size_t key = keys.begin; key < keys.end; ++key)
    products[key] = weights[key] * layout.int8_value(key).scale(tiles[key / kTileKeys], part);
  const definitions::WeightRounding rounding(*std::ranges::max_element(products));
  const auto [first, size] = layout.part(part);
  int dots[kMaxHeadWidth] = {};
  for (size_t key = keys.begin; key < keys.end; ++key) {
    const int level = rounding.level(products[key]);
    const Int8Slot slot = layout.int8_value(key);
    for (size_t i = first; i < first + size; ++i)
      dots[i] += level * slot.quant(tiles[key / kTileKeys], i);
  }
  for (size_t i = first; i < first + size; ++i)
    values[i] = static_cast<float>(dots[i]) * rounding.scale;
}

void attend_in_integers(const KvLayout& layout, const SegmentTiles& tiles,
                        const SegmentQuery& query, float score_cap, float* partial) {
  const auto [begin, end] = query.keys;
  float weights[kSegmentKeys] = {};  // first the scores
  float largest = -kInfinity;
  for (size_t key = begin; key < end; ++key) {
    weights[key] = score_of(layout, tiles[key / kTileKeys], key, *query.rounded);
    if (score_cap != 0) weights[key] = definitions::cap_score(weights[key], score_cap);
    largest = std::max(largest, weights[key]);
  }
  float sums[kPartialSums] = {};
  for (size_t key = begin; key < end; ++key) {
    weights[key] = definitions::coarse_weight(weights[key], largest);
    sums[key % kPartialSums] += weights[key];
  }
  partial[kPartialLargest] = largest + 0.0f;  // either zero may win a maximum
  partial[kPartialTotal] =
      query.rounded->has_fault && begin < end ? kNotANumber : definitions::add_partial_sums(sums);
  std::fill_n(partial + kPartialValues, layout.padded_width, 0.0f);
  for (size_t part = 0; part < layout.blocks; ++part)
    add_values(layout, tiles, query.keys, weights, part, partial + kPartialValues);
}

void attend_int8_segment(const KvLayout& layout, const SegmentTiles& tiles,
                         const SegmentTiles& /*next*/, const SegmentQuery* queries, size_t count,
                         float score_cap, float* partials) {
  for (size_t q = 0; q < count; ++q)
    attend_in_integers(layout, tiles, queries[q], score_cap, partials + q * partial_floats(layout));
}

}  // namespace

void install_int8_attention(KernelTable& table) {
  table.round_head_part = definitions::round_head_part;
  table.attend_int8_segment = attend_int8_segment;
}

}  // namespace lockstep::scalar
