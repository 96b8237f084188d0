// Attention. Keys and values are rounded to the KV type before anyone reads them, their own token
// included, so it makes no difference whether they come from this step or from a cache.
#include <numeric>

#include "backend/reference/attention.h"

namespace lockstep::reference {
namespace {

void norm_and_rotate(const Norm* norm, Rows rotations, size_t row, float* head, size_t width) {
  normalise(norm, head, width);
  const size_t pairs = rotations.width / 2;
  if (pairs > 0) definitions::rotate(head, rotations[row], rotations[row] + pairs, pairs);
}

// q8_0 stores the Hadamard transform of keys and values, which spreads a few large channels over
// the others. The transform is its own inverse but for a factor, so this both brings a query into
// that basis and brings an output back from it.
void change_basis(const KvLayout& layout, float* head) {
  if (layout.type != KvType::kQ8_0) return;
  const size_t size = layout.hadamard_size();
  definitions::hadamard(head, size, layout.head_width);
  for (size_t i = 0; i < layout.head_width; ++i) head[i] *= 1.0f / static_cast<float>(size);
}

// Writes `count` elements of one head's key or value. Any beyond the head's width are zeros.
void store(const KvLayout& layout, const KvSlot& slot, std::byte* tile, const float* head,
           size_t count) {
  Vector x(head, head + layout.head_width);
  x.resize(count);
  if (layout.type != KvType::kQ8_0) {
    for (size_t i = 0; i < count; ++i)
      store_float(layout.type == KvType::kF16, tile + slot.elements, i * slot.stride, x[i]);
    return;
  }
  definitions::hadamard(x.data(), layout.hadamard_size(), layout.head_width);
  for (float& value : x) value = definitions::clamp(value, kLargestHalf * 127);
  for (size_t first = 0; first < count; first += kBlockValues) {
    const size_t size = std::min(kBlockValues, count - first);
    const ActivationBlock block = definitions::quantise_block(&x[first], size);
    reinterpret_cast<Half*>(tile + slot.scales)[first / kBlockValues * slot.stride] =
        to_half(block.scale);
    for (size_t i = 0; i < size; ++i)
      reinterpret_cast<int8_t*>(tile + slot.elements)[(first + i) * slot.stride] = block.quants[i];
  }
}

// Stored values are finite and a selection can hide a key, so a row with a value that is not finite
// carries the fault to the logits in its own query.
bool has_fault(const op::Attend& op, size_t row) {
  const auto is_broken = [&](Rows x) { return !definitions::all_finite(x[row], x.width); };
  return is_broken(op.keys) || is_broken(op.values) ||
         (op.index != nullptr && (is_broken(op.index->queries) || is_broken(op.index->pooled)));
}

void prepare_queries(const op::Attend& op, size_t row) {
  const KvLayout& layout = op.placement.layout;
  for (size_t first = 0; first < op.queries.width; first += layout.head_width) {
    float* query = op.queries[row] + first;
    norm_and_rotate(op.query_norm, op.rotations, row, query, layout.head_width);
    for (size_t i = 0; i < layout.head_width; ++i) query[i] *= op.scale;
    change_basis(layout, query);
    if (layout.type == KvType::kInt8) rotate_for_int8(layout, query);
  }
  if (op.queries.width > 0 && has_fault(op, row)) op.queries[row][0] = kNotANumber;
}

void store_keys_and_values(const op::Attend& op, const SpanView& span, size_t row,
                           size_t position) {
  if (op.keys.width == 0 || position < op.placement.pages(span).stored.index) return;
  const KvLayout& layout = op.placement.layout;
  const size_t width = layout.head_width;
  for (size_t head = 0; head < op.placement.kv_heads; ++head) {
    std::byte* tile = op.placement.tile(span, head, position);
    float* key = op.keys[row] + head * width;
    const float* value = layout.is_latent ? nullptr : op.values[row] + head * width;
    norm_and_rotate(op.key_norm, op.rotations, row, key, width);
    if (layout.type == KvType::kInt8) {
      store_int8(layout, layout.int8_key(position), tile, key);
      if (value != nullptr) store_int8(layout, layout.int8_value(position), tile, value);
    } else {
      store(layout, layout.key(position), tile, key, width);
      if (value != nullptr) store(layout, layout.value(position), tile, value, layout.padded_width);
    }
  }
}

// The token that completes one of the indexer's blocks stores that block's key.
void store_block_key(const KeyIndex& index, const SpanView& span, size_t row, size_t position) {
  const IndexPlacement& placement = index.placement;
  if ((position + 1) % placement.block_tokens != 0 || position < span.full.stored.index) return;
  norm_and_rotate(index.key_norm, index.block_rotations, row, index.pooled[row], placement.width);
  const auto [page, tile, lane] = placement.slot(position / placement.block_tokens);
  for (size_t i = 0; i < placement.width; ++i) {
    store_float(placement.is_half, span.full.pages[page] + tile, i * kIndexLanes + lane,
                index.pooled[row][i]);
  }
}

// The keys of the best whole blocks, then those of the unfinished block. A block's score adds up,
// head by head, each dot product that is above zero.
std::vector<uint32_t> select_keys(const op::Attend& op, const SpanView& span, size_t row,
                                  size_t position) {
  const KeyIndex& index = *op.index;
  const IndexPlacement& placement = index.placement;
  Vector scores((position + 1) / placement.block_tokens);
  for (size_t first = 0; first < index.queries.width; first += placement.width) {
    float* query = index.queries[row] + first;
    norm_and_rotate(index.query_norm, op.rotations, row, query, placement.width);
    for (size_t block = 0; block < scores.size(); ++block) {
      const auto [page, tile, lane] = placement.slot(block);
      float dot = 0;
      for (size_t i = 0; i < placement.width; ++i) {
        const float key =
            stored_float(placement.is_half, span.full.pages[page] + tile, i * kIndexLanes + lane);
        dot = std::fma(key, query[i], dot);
      }
      if (dot > 0) scores[block] += dot;
    }
  }
  std::vector<size_t> blocks(scores.size());
  std::iota(blocks.begin(), blocks.end(), 0);
  blocks = best_of(scores, blocks, index.budget_blocks);
  blocks.push_back(scores.size());

  std::vector<uint32_t> keys;
  for (const size_t block : blocks) {
    const size_t first = block * placement.block_tokens;
    for (size_t key = first; key < first + placement.block_tokens && key <= position; ++key)
      keys.push_back(static_cast<uint32_t>(key));
  }
  return keys;
}

// The positions that a row attends to, ascending.
std::vector<uint32_t> keys_of(const op::Attend& op, const SpanView& span, size_t row,
                              size_t position) {
  const KeyRange visible = op.visible[row];
  std::vector<uint32_t> keys;
  if (!op.selected.empty()) {
    keys = op.selected[row];
  } else if (op.index != nullptr && position >= op.index->dense_end().index) {
    keys = select_keys(op, span, row, position);
  } else {
    for (size_t key = visible.begin; key < visible.end; ++key)
      keys.push_back(static_cast<uint32_t>(key));
  }
  std::erase_if(keys, [&](size_t key) { return key < visible.begin || key >= visible.end; });
  return keys;
}

// `first_slot` is the place of the first key within its segment.
Partial attend_to_segment(const op::Attend& op, const SpanView& span, size_t kv_head,
                          const float* query, std::span<const uint32_t> keys, size_t first_slot) {
  const KvLayout& layout = op.placement.layout;
  if (layout.type == KvType::kInt8)
    return attend_to_int8_segment(op, span, kv_head, query, keys, first_slot);
  Partial partial = {.values = Vector(layout.head_width)};
  Vector scores(keys.size());
  for (size_t k = 0; k < keys.size(); ++k) {
    const std::byte* tile = op.placement.tile(span, kv_head, keys[k]);
    for (size_t i = 0; i < layout.head_width; ++i)
      scores[k] = std::fma(layout.read(tile, layout.key(keys[k]), i), query[i], scores[k]);
    if (op.score_cap != 0) scores[k] = definitions::cap_score(scores[k], op.score_cap);
    partial.largest = std::max(partial.largest, scores[k]);
  }

  float sums[kPartialSums] = {};
  for (size_t k = 0; k < keys.size(); ++k) {
    const std::byte* tile = op.placement.tile(span, kv_head, keys[k]);
    const float weight = maths::exp(scores[k] - partial.largest);
    sums[(first_slot + k) % kPartialSums] += weight;
    for (size_t i = 0; i < layout.head_width; ++i) {
      partial.values[i] =
          std::fma(layout.read(tile, layout.value(keys[k]), i), weight, partial.values[i]);
    }
  }
  partial.total = definitions::add_partial_sums(sums);
  return partial;
}

void merge(Partial& earlier, const Partial& later) {
  const float largest = std::max(earlier.largest, later.largest);
  const float earlier_factor = maths::exp(earlier.largest - largest);
  const float later_factor = maths::exp(later.largest - largest);
  earlier.largest = largest;
  earlier.total = std::fma(earlier.total, earlier_factor, later.total * later_factor);
  for (size_t i = 0; i < earlier.values.size(); ++i)
    earlier.values[i] = std::fma(earlier.values[i], earlier_factor, later.values[i] * later_factor);
}

// Replaces one query by its output. The keys are cut into segments at the multiples of
// kSegmentKeys, so the cuts never depend on how the tokens arrived. Selected keys count as if they
// followed the first without a gap, so a selection that leaves nothing out gives the dense bits.
void attend(const op::Attend& op, const SpanView& span, size_t head, std::span<const uint32_t> keys,
            float* query) {
  const KvLayout& layout = op.placement.layout;
  const size_t kv_head = head / op.group_size();
  if (keys.empty()) return void(std::fill_n(query, layout.head_width, 0.0f));

  const size_t first_slot = keys[0] % kSegmentKeys;
  size_t done = std::min(keys.size(), kSegmentKeys - first_slot);
  Partial all = attend_to_segment(op, span, kv_head, query, keys.first(done), first_slot);
  for (; done < keys.size(); done += kSegmentKeys) {
    const auto segment = keys.subspan(done, std::min(kSegmentKeys, keys.size() - done));
    merge(all, attend_to_segment(op, span, kv_head, query, segment, 0));
  }

  const float* sink = op.sinks != nullptr ? op.sinks + head : nullptr;
  const float factor = definitions::softmax_factor(all.largest, all.total, sink);
  for (size_t i = 0; i < layout.head_width; ++i) query[i] = all.values[i] * factor;
  change_basis(layout, query);
  if (layout.type == KvType::kInt8) rotate_back_from_int8(layout, query);
  for (size_t i = 0; i < layout.head_width; ++i) query[i] += 0.0f;  // turns -0 into +0
}

}  // namespace

void compute(const op::Attend& op) {
  const size_t width = op.placement.layout.head_width;
  for (const SpanView& span : op.spans) {
    // All of a span's keys are stored first, since a row may see those of later rows.
    for (size_t i = 0; i < span.rows; ++i) {
      const size_t row = span.first_row + i;
      prepare_queries(op, row);
      store_keys_and_values(op, span, row, span.start.index + i);
      if (op.index != nullptr) store_block_key(*op.index, span, row, span.start.index + i);
    }
    for (size_t i = 0; i < span.rows && op.queries.width > 0; ++i) {
      const size_t row = span.first_row + i;
      const std::vector<uint32_t> keys = keys_of(op, span, row, span.start.index + i);
      for (size_t head = 0; head < op.queries.width / width; ++head)
        attend(op, span, head, keys, op.queries[row] + head * width);
    }
  }
}

}  // namespace lockstep::reference
