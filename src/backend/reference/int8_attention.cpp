// Attention in integers, `--kv int8`: how heads are stored, and what one segment of keys gives. The
// cut into segments and their merging are those of attention.cpp.
#include "numerics/int8_attention.h"

#include "backend/reference/attention.h"

namespace lockstep::reference {
namespace {

void change_signs_and_gain(float* x, size_t size) {
  for (size_t i = 0; i < size; ++i)
    x[i] = x[i] * definitions::rotation_sign(i) * definitions::rotation_gain(size);
}

}  // namespace

void rotate_for_int8(const KvLayout& layout, float* head) {
  for (size_t index = 0; index < definitions::rotation_count(layout); ++index) {
    const auto [first, size] = definitions::rotation_range(layout, index);
    change_signs_and_gain(head + first, size);
    definitions::hadamard(head + first, size, size);
  }
}

void rotate_back_from_int8(const KvLayout& layout, float* head) {
  for (size_t index = definitions::rotation_count(layout); index-- > 0;) {
    const auto [first, size] = definitions::rotation_range(layout, index);
    definitions::hadamard(head + first, size, size);
    change_signs_and_gain(head + first, size);
  }
}

void store_int8(const KvLayout& layout, const Int8Slot& slot, std::byte* tile, const float* head) {
  Vector x(head, head + layout.head_width);
  for (float& value : x) value = definitions::clamp(value, kLargestHalf);
  rotate_for_int8(layout, x.data());
  std::vector<int8_t> quants(layout.padded_width);
  for (size_t part = 0; part < layout.blocks; ++part) {
    const auto [first, size] = layout.part(part);
    *reinterpret_cast<float*>(tile + slot.scale_offset(part)) =
        definitions::round_head_part(&x[first], size, &quants[first]);
  }
  for (size_t i = 0; i < quants.size(); ++i)
    tile[slot.quant_offset(i)] = static_cast<std::byte>(quants[i]);
}

Partial attend_to_int8_segment(const op::Attend& op, const SpanView& span, size_t kv_head,
                               const float* query, std::span<const uint32_t> keys,
                               size_t first_slot) {
  const KvLayout& layout = op.placement.layout;
  const auto tile = [&](size_t k) { return op.placement.tile(span, kv_head, keys[k]); };
  Partial partial = {.values = Vector(layout.head_width)};

  // The query is rounded as the keys were, so each part of a score is an exact integer sum.
  Vector scores(keys.size());
  std::vector<int8_t> quants(layout.head_width);
  for (size_t part = 0; part < layout.blocks; ++part) {
    const auto [first, size] = layout.part(part);
    const float scale = definitions::round_head_part(query + first, size, &quants[first]);
    if (std::isnan(scale)) return {0, kNotANumber, partial.values};
    for (size_t k = 0; k < keys.size(); ++k) {
      const Int8Slot key = layout.int8_key(keys[k]);
      int dot = 0;
      for (size_t i = first; i < first + size; ++i) dot += key.quant(tile(k), i) * quants[i];
      scores[k] = definitions::add_to_score(scores[k], dot, key.scale(tile(k), part), scale);
    }
  }
  for (float& score : scores) {
    if (op.score_cap != 0) score = definitions::cap_score(score, op.score_cap);
    partial.largest = std::max(partial.largest, score);
  }

  Vector weights(keys.size());
  float sums[kPartialSums] = {};
  for (size_t k = 0; k < keys.size(); ++k) {
    weights[k] = definitions::coarse_weight(scores[k], partial.largest);
    sums[(first_slot + k) % kPartialSums] += weights[k];
  }
  partial.total = definitions::add_partial_sums(sums);

  // Each weight takes in its value's scale before it is rounded, so outputs are integer sums too.
  for (size_t part = 0; part < layout.blocks; ++part) {
    Vector products(keys.size());
    for (size_t k = 0; k < keys.size(); ++k)
      products[k] = weights[k] * layout.int8_value(keys[k]).scale(tile(k), part);
    const definitions::WeightRounding rounding(*std::ranges::max_element(products));
    const auto [first, size] = layout.part(part);
    std::vector<int> dots(size);
    for (size_t k = 0; k < keys.size(); ++k) {
      const std::byte* own = tile(k);
      for (size_t i = 0; i < size; ++i)
        dots[i] += rounding.level(products[k]) * layout.int8_value(keys[k]).quant(own, first + i);
    }
    for (size_t i = 0; i < size; ++i)
      partial.values[first + i] = static_cast<float>(dots[i]) * rounding.scale;
  }
  return partial;
}

}  // namespace lockstep::reference
