#include "backend/cuda/attention_launcher.h"

#include <algorithm>

#include "base/error.h"

namespace lockstep::cuda {
namespace {

Norm norm_or_none(const Norm* norm) { return norm != nullptr ? *norm : Norm{Norm::Kind::kNone}; }

// The smallest tile that holds `queries`, or else the largest.
uint32_t tile_queries_for(size_t queries) { return queries <= 1 ? 1 : queries <= 4 ? 4 : 16; }

// Listed keys may start anywhere in a segment.
size_t most_segments_of_list(size_t keys) {
  return divide_up(kSegmentKeys - 1 + keys, kSegmentKeys);
}

template <uint32_t kQueries>
void launch_attention(Queue& queue, const Attention& attention, Grid grid) {
  const KvLayout& layout = attention.placement.layout;
  grid.shared_bytes = to_u32(AttendTiles<kQueries>::shared_bytes(layout));
  queue.launch(grid, AttendTiles<kQueries>{attention}, static_cast<size_t>(layout.type));
}

}  // namespace

void AttentionLauncher::poison_scratch() {
  for (Scratch* scratch : {&faults_, &partials_, &scores_, &selected_, &lists_}) scratch->poison();
}

const AttentionRow* AttentionLauncher::stage_rows(const op::Attend& op) {
  std::vector<std::byte*> pages;
  for (const SpanView& span : op.spans) {
    const std::span<std::byte* const> own = op.placement.pages(span).pages;
    pages.insert(pages.end(), own.begin(), own.end());
    if (op.index != nullptr)
      pages.insert(pages.end(), span.full.pages.begin(), span.full.pages.end());
  }
  std::byte* const* next = queue_.stage<std::byte*>(pages);

  rows_.clear();
  for (const SpanView& span : op.spans) {
    const PageView& view = op.placement.pages(span);
    for (size_t i = 0; i < span.rows; ++i) {
      const size_t position = span.start.index + i;
      const KeyRange visible = op.queries.width > 0 ? op.visible[span.first_row + i] : KeyRange();
      const bool ends_block =
          op.index != nullptr && (position + 1) % op.index->placement.block_tokens == 0;
      LOCKSTEP_CHECK(visible.begin == visible.end ||
                     (visible.begin >= view.first_page * op.placement.page_tokens &&
                      visible.end <= span.start.index + span.rows));
      rows_.push_back({next, next + view.pages.size(), to_u32(view.first_page), to_u32(position),
                       to_u32(visible.begin), to_u32(visible.end), position >= view.stored.index,
                       ends_block && position >= span.full.stored.index});
    }
    next += view.pages.size() + (op.index != nullptr ? span.full.pages.size() : 0);
  }
  return queue_.stage<AttentionRow>(rows_);
}

// Returns the arguments that the rest of the operation shares.
Attention AttentionLauncher::prepare_heads(const op::Attend& op) {
  PrepareHeads heads = {.queries = op.queries,
                        .keys = op.keys,
                        .values = op.values,
                        .rotations = op.rotations,
                        .query_norm = norm_or_none(op.query_norm),
                        .key_norm = norm_or_none(op.key_norm),
                        .scale = op.scale,
                        .placement = op.placement,
                        .rows = stage_rows(op),
                        .heads = to_u32((op.queries.width + op.keys.width + op.values.width) /
                                        op.placement.layout.head_width)};
  if (const KeyIndex* index = op.index) {
    heads.index_queries = index->queries;
    heads.pooled = index->pooled;
    heads.block_rotations = index->block_rotations;
    heads.index_query_norm = norm_or_none(index->query_norm);
    heads.index_key_norm = norm_or_none(index->key_norm);
    heads.index_placement = index->placement;
    heads.heads += to_u32(index->queries.width / index->placement.width + 1);
  }
  heads.faults = faults_.get<uint32_t>(rows_.size() * heads.heads);
  queue_.launch(
      {to_u32(rows_.size()), to_u32(divide_up(heads.heads, PrepareHeads::kWarps)),
       PrepareHeads::kWarps * kWarpThreads, PrepareHeads::kWarps * kMaxHeadWidth * sizeof(float)},
      heads);
  return {.queries = op.queries,
          .placement = op.placement,
          .group = to_u32(op.group_size()),
          .rows = heads.rows,
          .faults = heads.faults,
          .fault_heads = heads.heads,
          .sinks = op.sinks,
          .score_cap = op.score_cap};
}

void AttentionLauncher::add_tiles(const Attention& attention, size_t first_row, size_t rows) {
  const size_t end = (first_row + rows) * attention.group;
  for (size_t first = first_row * attention.group; first < end; first += attention.tile_queries)
    tiles_.push_back(
        {to_u32(first), to_u32(std::min<size_t>(attention.tile_queries, end - first))});
}

// Launches the tiles that have been added. Where they are too few to fill the device, as in
// decoding, each segment gets a block of its own.
void AttentionLauncher::attend(Attention attention, size_t most_segments) {
  constexpr size_t kBlocksPerMultiprocessor = 4;
  if (tiles_.empty()) return;
  // Later rows see more keys, so they start first.
  std::reverse(tiles_.begin(), tiles_.end());
  attention.tiles = queue_.stage<QueryTile>(tiles_);
  const size_t width = attention.placement.layout.head_width;
  Grid grid = {to_u32(tiles_.size() * attention.placement.kv_heads), 1, kSegmentKeys};
  tiles_.clear();

  const size_t partial_floats =
      grid.blocks_x * attention.tile_queries * most_segments * (2 + width);
  if (most_segments > 1 && most_segments <= kMostBlocksAlongY &&
      partial_floats * sizeof(float) <= kScratchBytes &&
      grid.blocks_x < kBlocksPerMultiprocessor * queue_.properties().multiprocessors) {
    attention.segments = grid.blocks_y = to_u32(most_segments);
    attention.partials = partials_.get<float>(partial_floats);
  }
  if (attention.tile_queries == 1) launch_attention<1>(queue_, attention, grid);
  if (attention.tile_queries == 4) launch_attention<4>(queue_, attention, grid);
  if (attention.tile_queries == 16) launch_attention<16>(queue_, attention, grid);
  if (attention.partials == nullptr) return;
  const uint32_t threads = to_u32(round_up(width, kWarpThreads));
  queue_.launch({grid.blocks_x, attention.tile_queries, threads, to_u32(threads * sizeof(float))},
                MergeSegments{attention});
}

void AttentionLauncher::attend_densely(const op::Attend& op, Attention attention) {
  const Position end = op.index != nullptr ? op.index->dense_end() : Position{SIZE_MAX};
  size_t most_rows = 0;
  for (const SpanView& span : op.spans) most_rows = std::max(most_rows, span.rows_before(end));
  attention.tile_queries = tile_queries_for(most_rows * attention.group);

  size_t most_segments = 0;
  for (const SpanView& span : op.spans) {
    add_tiles(attention, span.first_row, span.rows_before(end));
    KeyRange any = {SIZE_MAX, 0};
    for (const KeyRange& keys : op.visible.subspan(span.first_row, span.rows_before(end))) {
      if (keys.begin < keys.end)
        any = {std::min(any.begin, keys.begin), std::max(any.end, keys.end)};
    }
    if (any.end > 0)
      most_segments =
          std::max(most_segments, divide_up(any.end, kSegmentKeys) - any.begin / kSegmentKeys);
  }
  attend(attention, most_segments);
}

void AttentionLauncher::attend_to_lists(const op::Attend& op, Attention attention) {
  std::vector<KeyList> lists;
  size_t most_keys = 0;
  for (size_t row = 0; row < op.selected.size(); ++row) {
    const std::vector<uint32_t>& all = op.selected[row];
    const std::span<const uint32_t> keys(std::ranges::lower_bound(all, op.visible[row].begin),
                                         std::ranges::lower_bound(all, op.visible[row].end));
    lists.push_back({queue_.stage(keys), keys.size()});
    most_keys = std::max(most_keys, keys.size());
    add_tiles(attention, row, 1);
  }
  attention.lists = queue_.stage<KeyList>(lists);
  attend(attention, most_segments_of_list(most_keys));
}

// The span's rows past the indexer's dense end, as many at a time as their scores and keys have
// room.
void AttentionLauncher::attend_by_index(const op::Attend& op, Attention attention,
                                        const SpanView& span) {
  const KeyIndex& index = *op.index;
  const size_t blocks = (span.start.index + span.rows) / index.placement.block_tokens;
  const size_t most_keys = (index.budget_blocks + 1) * index.placement.block_tokens;
  const size_t most_rows =
      std::max<size_t>(1, kScratchBytes / ((blocks + most_keys) * sizeof(float)));
  for (size_t done = span.rows_before(index.dense_end()); done < span.rows; done += most_rows) {
    const size_t rows = std::min(most_rows, span.rows - done);
    // Rounding up keeps the arguments the same from one step to the next.
    const KeySelection selection = {.queries = index.queries,
                                    .placement = index.placement,
                                    .rows = attention.rows,
                                    .first_row = to_u32(span.first_row + done),
                                    .budget_blocks = to_u32(index.budget_blocks),
                                    .scores = scores_.rows(rows, round_up(blocks, 256)),
                                    .keys = selected_.get<uint32_t>(rows * most_keys),
                                    .lists = lists_.get<KeyList>(rows)};
    queue_.launch(element_grid(rows, selection.scores.width), ScoreBlocks{selection});
    queue_.launch(
        {.blocks_x = to_u32(rows), .shared_bytes = to_u32(2 * Grid().threads * sizeof(uint32_t))},
        SelectBlocks{selection});
    attention.lists = selection.lists;
    attention.first_listed_row = selection.first_row;
    for (size_t row = 0; row < rows; ++row) add_tiles(attention, selection.first_row + row, 1);
    attend(attention, most_segments_of_list(most_keys));
  }
}

void AttentionLauncher::launch(const op::Attend& op) {
  tiles_.clear();
  Attention attention = prepare_heads(op);
  if (op.queries.width == 0) return;
  attention.tile_queries = tile_queries_for(attention.group);
  if (!op.selected.empty()) return attend_to_lists(op, attention);
  attend_densely(op, attention);
  for (const SpanView& span : op.spans) {
    if (op.index != nullptr) attend_by_index(op, attention, span);
  }
}

}  // namespace lockstep::cuda
