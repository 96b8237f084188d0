// What attention.cpp takes from int8_attention.cpp.
#pragma once

#include "backend/reference/reference.h"

namespace lockstep::reference {

// The softmax over some keys, before its division.
struct Partial {
  float largest = -kInfinity;  // the largest score
  float total = 0;             // the sum of exp(score - largest)
  Vector values;               // the sum of exp(score - largest) * value
};

void rotate_for_int8(const KvLayout& layout, float* head);
void rotate_back_from_int8(const KvLayout& layout, float* head);
void store_int8(const KvLayout& layout, const Int8Slot& slot, std::byte* tile, const float* head);
// `query` has been rotated. `first_slot` is the place of the first key within its segment.
Partial attend_to_int8_segment(const op::Attend& op, const SpanView& span, size_t kv_head,
                               const float* query, std::span<const uint32_t> keys,
                               size_t first_slot);

}  // namespace lockstep::reference
