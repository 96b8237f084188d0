#include "backend/cpu/attention_driver.h"

#include <algorithm>
#include <utility>

#include "backend/cpu/kv_store.h"
#include "backend/cpu/row_tasks.h"
#include "base/error.h"

namespace lockstep {
namespace {

constexpr size_t kQueryTileFloats = kSegmentQueries * (kPartialValues + kMaxHeadWidth);
// With fewer tiles of queries than this for each thread, as in decoding, segments become tasks of
// their own.
constexpr size_t kQueryTilesPerThread = 4;
// Enough for each of those tiles' totals and one more partial.
constexpr size_t kThreadFloats = 2 * kQueryTilesPerThread * kQueryTileFloats;

size_t first_held(const op::Attend& attention, const SpanView& span) {
  return attention.placement.pages(span).first_page * attention.placement.page_tokens;
}

// The first and last tiles that are held stand in for those beyond them, which nobody sees.
SegmentTiles tiles_from(const op::Attend& attention, const SpanView& span, size_t kv_head,
                        size_t start) {
  const size_t first = first_held(attention, span);
  const size_t last = span.start.index + span.rows - 1;
  SegmentTiles tiles;
  for (size_t t = 0; t < kSegmentTiles; ++t)
    tiles[t] =
        attention.placement.tile(span, kv_head, std::clamp(start + t * kTileKeys, first, last));
  return tiles;
}

// Calls `work(index in the tile, row, the query's vector)`.
template <class QueryTile, class Work>
void for_each_query(const op::Attend& attention, const QueryTile& part, const Work& work) {
  const size_t group = attention.group_size();
  size_t row = part.span->first_row + part.first_query / group;
  size_t member = part.first_query % group;
  for (size_t q = 0; q < part.queries; ++q) {
    const size_t head = part.kv_head * group + member;
    work(q, row, attention.queries[row] + head * attention.placement.layout.head_width);
    if (++member == group) {
      member = 0;
      ++row;
    }
  }
}

void clear_partials(const KvLayout& layout, float* partials, size_t count) {
  for (size_t q = 0; q < count; ++q) partials[q * partial_floats(layout) + kPartialTotal] = 0;
}

}  // namespace

AttentionDriver::AttentionDriver(const KernelTable& kernels, ThreadPool& pool)
    : kernels_(kernels), pool_(pool), partials_(pool.threads() * kThreadFloats * sizeof(float)) {}

void AttentionDriver::run(const op::Attend& attention, Position dense_end) {
  LOCKSTEP_CHECK(attention.placement.layout.head_width <= kMaxHeadWidth);
  prepare(attention);
  plan(attention, dense_end);
  run_tiles(attention);
}

void AttentionDriver::run_selected(const op::Attend& attention,
                                   std::span<const Selection> selections) {
  const size_t bytes = pool_.threads() * kSegmentTiles * attention.placement.layout.tile_bytes;
  if (gathered_.size() < bytes) gathered_ = Memory(bytes);
  query_tiles_.clear();
  const size_t group = attention.group_size();
  for (size_t head = 0; head < attention.placement.kv_heads; ++head) {
    for (const auto& [span, row, ids] : selections) {
      const KeyRange visible = attention.visible[row];
      const std::span<const uint32_t> keys(std::lower_bound(ids.begin(), ids.end(), visible.begin),
                                           std::lower_bound(ids.begin(), ids.end(), visible.end));
      LOCKSTEP_CHECK(keys.empty() || (keys[0] >= first_held(attention, *span) &&
                                      keys.back() < span->start.index + span->rows));
      const size_t segments =
          keys.empty() ? 0 : divide_up(keys[0] % kSegmentKeys + keys.size(), kSegmentKeys);
      for (size_t first = 0; first < group; first += kSegmentQueries) {
        query_tiles_.push_back({span, head, (row - span->first_row) * group + first,
                                std::min(kSegmentQueries, group - first), 0, segments, keys});
      }
    }
  }
  run_tiles(attention);
}

void AttentionDriver::run_tiles(const op::Attend& attention) {
  if (attention.placement.layout.type == KvType::kInt8) rounded_.resize(pool_.threads());
  for (RoundedTile& tile : rounded_) tile.of = nullptr;
  size_t most_queries = 0;
  size_t most_segments = 0;
  for (const QueryTile& part : query_tiles_) {
    most_queries = std::max(most_queries, part.queries);
    most_segments = std::max(most_segments, part.end_segment - part.first_segment);
  }
  if (most_segments > 1 && query_tiles_.size() < kQueryTilesPerThread * pool_.threads()) {
    run_by_segment(attention, most_queries, most_segments);
  } else {
    run_by_tile(attention);
  }
}

// Where rows are few, each KV head of a row is a task.
void AttentionDriver::prepare(const op::Attend& attention) {
  const size_t rows = std::max(attention.queries.count, attention.keys.count);
  const size_t heads = attention.placement.kv_heads;
  faults_.resize(rows * heads);
  const auto prepare_one = [&](size_t row, size_t head) {
    faults_[row * heads + head] = prepare_head(attention, row, head) ? 1 : 0;
  };
  if (rows < 8 * pool_.threads()) {
    pool_.run(rows * heads, [&](size_t task, size_t) { prepare_one(task % rows, task / rows); });
  } else {
    for_each_row(pool_, rows, [&](size_t row, size_t /*thread*/) {
      for (size_t head = 0; head < heads; ++head) prepare_one(row, head);
    });
  }
  // Keys and values are made finite when they are stored, so a fault in them must be carried to the
  // logits by the row's own query.
  for (size_t i = 0; attention.queries.width > 0 && i < faults_.size(); ++i) {
    if (faults_[i] != 0) attention.queries[i / heads][0] = kNotANumber;
  }
}

// Prepares a KV head's queries, and stores its key and value. Returns whether those have a fault.
bool AttentionDriver::prepare_head(const op::Attend& attention, size_t row, size_t head) const {
  const KvLayout& layout = attention.placement.layout;
  const size_t width = layout.head_width;
  const size_t group = attention.group_size();
  for (size_t member = 0; member < group; ++member) {
    float* query = attention.queries[row] + (head * group + member) * width;
    orient_head(kernels_, attention.query_norm, attention.rotations, row, query, width);
    kernels_.scale(query, attention.scale, width);
    enter_stored_basis(kernels_, layout, query);
  }
  if (attention.keys.width == 0) return false;
  float* key = attention.keys[row] + head * width;
  float* value = layout.is_latent ? nullptr : attention.values[row] + head * width;
  const bool has_fault =
      !kernels_.all_finite(key, width) || (value != nullptr && !kernels_.all_finite(value, width));
  const SpanView& span = span_of_row(attention.spans, row);
  const size_t position = span.start.index + (row - span.first_row);
  if (position < attention.placement.pages(span).stored.index) return has_fault;
  orient_head(kernels_, attention.key_norm, attention.rotations, row, key, width);
  store_key_and_value(kernels_, layout, key, value, attention.placement.tile(span, head, position),
                      position % kTileKeys);
  return has_fault;
}

void AttentionDriver::plan(const op::Attend& attention, Position dense_end) {
  query_tiles_.clear();
  const size_t group = attention.group_size();
  for (size_t head = 0; head < attention.placement.kv_heads; ++head) {
    for (const SpanView& span : attention.spans) {
      const size_t all = span.rows_before(dense_end) * group;
      for (size_t first = 0; first < all; first += kSegmentQueries) {
        const size_t queries = std::min(kSegmentQueries, all - first);
        KeyRange any = {SIZE_MAX, 0};
        for (size_t row = first / group; row <= (first + queries - 1) / group; ++row) {
          const KeyRange keys = attention.visible[span.first_row + row];
          if (keys.begin == keys.end) continue;
          any = {std::min(any.begin, keys.begin), std::max(any.end, keys.end)};
        }
        LOCKSTEP_CHECK(any.begin >= first_held(attention, span));
        LOCKSTEP_CHECK(any.end <= span.start.index + span.rows);
        query_tiles_.push_back({&span, head, first, queries,
                                std::min(any.begin, any.end) / kSegmentKeys,
                                divide_up(any.end, kSegmentKeys)});
      }
    }
  }
}

// Copies one segment's worth of the selected keys into `tiles`, and returns the slots that they
// fill.
KeyRange AttentionDriver::gather(const op::Attend& attention, const QueryTile& part, size_t segment,
                                 std::byte* tiles) const {
  const KvPlacement& placement = attention.placement;
  const size_t shift = part.selected[0] % kSegmentKeys;
  const size_t start = segment * kSegmentKeys;
  const KeyRange slots = {std::max(start, shift) - start,
                          std::min(kSegmentKeys, shift + part.selected.size() - start)};
  for (size_t slot = slots.begin; slot < slots.end;) {
    const uint32_t* keys = &part.selected[start + slot - shift];
    const size_t most = std::min(
        slots.end - slot, kTileKeys - std::max<size_t>(slot % kTileKeys, keys[0] % kTileKeys));
    size_t count = 1;
    while (count < most && keys[count] == keys[0] + count) ++count;
    copy_keys_and_values(
        placement.layout, placement.tile(*part.span, part.kv_head, keys[0]), keys[0] % kTileKeys,
        tiles + slot / kTileKeys * placement.layout.tile_bytes, slot % kTileKeys, count);
    slot += count;
  }
  return slots;
}

// Null unless the KV type is int8.
const Int8Query* AttentionDriver::rounded_queries(const op::Attend& attention,
                                                  const QueryTile& part, size_t thread) {
  const KvLayout& layout = attention.placement.layout;
  if (layout.type != KvType::kInt8) return nullptr;
  RoundedTile& tile = rounded_[thread];
  if (std::exchange(tile.of, &part) == &part) return tile.queries;
  for_each_query(attention, part, [&](size_t q, size_t /*row*/, const float* vector) {
    round_query(kernels_, layout, vector, tile.queries[q]);
  });
  return tile.queries;
}

void AttentionDriver::attend(const op::Attend& attention, const QueryTile& part, size_t segment,
                             size_t thread, float* partials) {
  const KvLayout& layout = attention.placement.layout;
  const bool is_selected = !part.selected.empty();
  const size_t start = segment * kSegmentKeys;
  SegmentTiles tiles;
  KeyRange slots;
  if (is_selected) {
    std::byte* own = gathered_.data() + thread * kSegmentTiles * layout.tile_bytes;
    slots = gather(attention, part, segment, own);
    for (size_t t = 0; t < kSegmentTiles; ++t) tiles[t] = own + t * layout.tile_bytes;
  } else {
    tiles = tiles_from(attention, *part.span, part.kv_head, start);
  }

  const auto within = [&](size_t key) {
    return std::clamp(key, start, start + kSegmentKeys) - start;
  };
  const Int8Query* rounded = rounded_queries(attention, part, thread);
  SegmentQuery queries[kSegmentQueries];
  for_each_query(attention, part, [&](size_t q, size_t row, const float* vector) {
    const KeyRange keys = attention.visible[row];
    queries[q] = {vector, is_selected ? slots : KeyRange{within(keys.begin), within(keys.end)},
                  rounded != nullptr ? rounded + q : nullptr};
  });
  if (rounded == nullptr) {
    return kernels_.attend_segment(layout, tiles, queries, part.queries, attention.score_cap,
                                   partials);
  }

  // After its last segment, a thread most often goes on to the first of the next tile of queries.
  const bool is_last = segment + 1 == part.end_segment && &part != &query_tiles_.back();
  const QueryTile& later = *(&part + (is_last ? 1 : 0));
  const size_t later_start = is_last ? later.first_segment * kSegmentKeys : start + kSegmentKeys;
  kernels_.attend_int8_segment(
      layout, tiles,
      is_selected ? tiles : tiles_from(attention, *later.span, later.kv_head, later_start), queries,
      part.queries, attention.score_cap, partials);
}

// output = values * softmax_factor() + 0, which makes a negative zero positive; with no key, zeros.
void AttentionDriver::finish(const op::Attend& attention, const QueryTile& part,
                             const float* totals) const {
  static constexpr float kZeros[kMaxHeadWidth] = {};
  const KvLayout& layout = attention.placement.layout;
  for_each_query(attention, part, [&](size_t q, size_t row, float* output) {
    const float* partial = totals + q * partial_floats(layout);
    const float total = partial[kPartialTotal];
    std::copy_n(total == 0 ? kZeros : partial + kPartialValues, layout.head_width, output);
    if (total == 0) return;
    const float* sink = attention.sinks;
    if (sink != nullptr)
      sink += static_cast<size_t>(output - attention.queries[row]) / layout.head_width;
    kernels_.scale(output, definitions::softmax_factor(partial[kPartialLargest], total, sink),
                   layout.head_width);
    leave_stored_basis(kernels_, layout, output);
    kernels_.add(output, kZeros, layout.head_width);
  });
}

void AttentionDriver::run_by_tile(const op::Attend& attention) {
  const KvLayout& layout = attention.placement.layout;
  pool_.run(query_tiles_.size(), [&](size_t task, size_t thread) {
    const QueryTile& part = query_tiles_[task];
    float* totals = partials_.data<float>() + thread * kThreadFloats;
    float* partials = totals + part.queries * partial_floats(layout);
    clear_partials(layout, totals, part.queries);
    for (size_t segment = part.first_segment; segment < part.end_segment; ++segment) {
      attend(attention, part, segment, thread, partials);
      kernels_.merge_partials(layout, totals, partials, part.queries);
    }
    finish(attention, part, totals);
  });
}

// Works in rounds of as many segments as the scratch memory holds. Slot 0 has a tile's totals.
void AttentionDriver::run_by_segment(const op::Attend& attention, size_t most_queries,
                                     size_t segments) {
  const KvLayout& layout = attention.placement.layout;
  const size_t slot_floats = most_queries * partial_floats(layout);
  const size_t slots = partials_.size() / sizeof(float) / slot_floats / query_tiles_.size();
  const auto slot = [&](size_t part, size_t index) {
    return partials_.data<float>() + (part * slots + index) * slot_floats;
  };
  for (size_t b = 0; b < query_tiles_.size(); ++b)
    clear_partials(layout, slot(b, 0), query_tiles_[b].queries);
  for (size_t done = 0; done < segments; done += slots - 1) {
    const size_t round = std::min(slots - 1, segments - done);
    pool_.run(query_tiles_.size() * round, [&](size_t task, size_t thread) {
      const QueryTile& part = query_tiles_[task / round];
      const size_t segment = part.first_segment + done + task % round;
      if (segment >= part.end_segment) return;
      attend(attention, part, segment, thread, slot(task / round, 1 + task % round));
    });
    pool_.run(query_tiles_.size(), [&](size_t b, size_t /*thread*/) {
      const QueryTile& part = query_tiles_[b];
      for (size_t i = 0; i < round && part.first_segment + done + i < part.end_segment; ++i) {
        kernels_.merge_partials(layout, slot(b, 0), slot(b, 1 + i), part.queries);
      }
      if (done + round == segments) finish(attention, part, slot(b, 0));
    });
  }
}

}  // namespace lockstep
