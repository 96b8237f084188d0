#include "backend/cpu/index_driver.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "backend/cpu/row_tasks.h"
#include "base/error.h"

namespace lockstep {
namespace {

constexpr size_t kStripQueries = 256;
constexpr size_t kGroupQueries = 16;  // that pass over a run of tiles while it is in the L1 cache
constexpr size_t kRunTiles = 64;
constexpr size_t kRunBytes = 16 << 10;
constexpr size_t kLeastPartPages = 32;

// A higher score comes first, and of equal ones the lower block. Scores are never negative.
uint64_t candidate_of(float score, size_t block) {
  return uint64_t{std::bit_cast<uint32_t>(score)} << 32 | ~static_cast<uint32_t>(block);
}

// Moves the best `budget` to the front, with the worst of them last.
void keep_best(uint64_t* candidates, size_t count, size_t budget) {
  std::nth_element(candidates, candidates + budget - 1, candidates + count, std::greater());
}

// The best blocks so far, which are offered in ascending order. It has room for twice the budget.
struct BestBlocks {
  uint64_t* candidates;
  size_t count = 0;
  float bar = -1;  // what a later block has to beat

  void offer(float score, size_t block, size_t budget) {
    if (score <= bar) return;
    candidates[count++] = candidate_of(score, block);
    if (count < 2 * budget) return;
    keep_best(candidates, std::exchange(count, budget), budget);
    bar = std::bit_cast<float>(static_cast<uint32_t>(candidates[budget - 1] >> 32));
  }
};

void store_block_key(const IndexPlacement& placement, const SpanView& span, size_t position,
                     const float* key) {
  const auto [page, offset, lane] = placement.slot(position / placement.block_tokens);
  for (size_t i = 0; i < placement.width; ++i)
    store_float(placement.is_half, span.full.pages[page] + offset, i * kIndexLanes + lane, key[i]);
}

}  // namespace

void IndexDriver::prepare(const op::Attend& attention) const {
  const KeyIndex& index = *attention.index;
  const size_t width = index.placement.width;
  for_each_row(pool_, index.pooled.count, [&](size_t row, size_t /*thread*/) {
    // A selection would hide a fault in these, so the row's own query carries it to the logits.
    if (attention.queries.width > 0 &&
        !(kernels_.all_finite(index.queries[row], index.queries.width) &&
          kernels_.all_finite(index.pooled[row], width)))
      attention.queries[row][0] = kNotANumber;
    for (size_t at = 0; at < index.queries.width; at += width)
      orient_head(kernels_, index.query_norm, attention.rotations, row, index.queries[row] + at,
                  width);

    const SpanView& span = span_of_row(attention.spans, row);
    const size_t position = span.start.index + row - span.first_row;
    if ((position + 1) % index.placement.block_tokens != 0 || position < span.full.stored.index)
      return;
    orient_head(kernels_, index.key_norm, index.block_rotations, row, index.pooled[row], width);
    store_block_key(index.placement, span, position, index.pooled[row]);
  });
}

void IndexDriver::select(const op::Attend& attention,
                         FunctionRef<void(std::span<const Selection>)> attend) {
  const KeyIndex& index = *attention.index;
  const size_t room = 2 * index.budget_blocks;
  const size_t row_bytes = room * sizeof(uint64_t) + index.dense_end().index * sizeof(uint32_t);
  const size_t most_lists = std::min(kStripQueries, kSelectionBytes / row_bytes);
  LOCKSTEP_CHECK(most_lists > 0);

  for (const SpanView& span : attention.spans) {
    size_t done = span.rows_before(index.dense_end());
    if (done < span.rows) list_tiles(index.placement, span);
    for (; done < span.rows; done += most_lists) {
      const size_t rows = std::min(most_lists, span.rows - done);
      const size_t groups = divide_up(rows, kGroupQueries);
      const size_t pages = (span.start.index + done) / index.placement.page_tokens;
      const size_t parts =
          std::max<size_t>(1, std::min({divide_up(pool_.threads(), groups), most_lists / rows,
                                        pages / kLeastPartPages}));
      const Strip strip = {index, span, span.first_row + done, rows, parts};
      // Reserving first keeps each from growing past what it holds.
      candidates_.reserve(most_lists * room);
      keys_.reserve(most_lists * index.dense_end().index);
      candidates_.resize(rows * parts * room);
      keys_.resize(rows * index.dense_end().index);
      counts_.resize(rows * parts);
      selections_.resize(rows);

      pool_.run(groups * parts, [&](size_t task, size_t /*thread*/) {
        const size_t first = task / parts * kGroupQueries;
        search(strip, first, std::min(rows, first + kGroupQueries), task % parts);
      });
      pool_.run(rows, [&](size_t row, size_t /*thread*/) { choose(strip, row); });
      attend(selections_);
    }
  }
}

void IndexDriver::list_tiles(const IndexPlacement& placement, const SpanView& span) {
  tiles_.clear();
  const size_t each = placement.page_tiles();
  for (const std::byte* page :
       span.full.pages.first(divide_up(span.start.index + span.rows, placement.page_tokens))) {
    for (size_t tile = 0; tile < each; ++tile) tiles_.push_back(page + placement.tile_offset(tile));
  }
  const std::byte* last = tiles_.back();
  tiles_.insert(tiles_.end(), kSpareIndexTiles, last);
}

// Finds the best blocks in one part of the pages, for the strip's rows from `first` to `end`.
void IndexDriver::search(const Strip& strip, size_t first, size_t end, size_t part) {
  const IndexPlacement& placement = strip.index.placement;
  const size_t budget = strip.index.budget_blocks;
  const size_t each = placement.page_tiles();
  const size_t tiles = (strip.position(end - 1) / placement.page_tokens + 1) * each;
  const size_t end_tile = tiles * (part + 1) / strip.parts;
  const size_t run = std::clamp<size_t>(kRunBytes / placement.tile_bytes(), 2, kRunTiles);

  BestBlocks best[kGroupQueries];
  for (size_t row = first; row < end; ++row)
    best[row - first] = {&candidates_[(row * strip.parts + part) * 2 * budget]};
  float scores[kRunTiles + 1][kIndexLanes];
  for (size_t from = tiles * part / strip.parts; from < end_tile; from += run) {
    const size_t count = std::min(run, end_tile - from);
    for (size_t row = first; row < end; ++row) {
      const IndexQuery query = {strip.index.queries[strip.first_row + row],
                                strip.index.queries.width / placement.width, placement.width,
                                placement.is_half};
      kernels_.score_blocks(query, &tiles_[from], count, scores[0]);
      BestBlocks& own = best[row - first];
      if (kernels_.largest(scores[0], count * kIndexLanes) <= own.bar) continue;

      // Lanes beyond a page's blocks, or beyond the query, hold anything.
      const size_t complete = (strip.position(row) + 1) / placement.block_tokens;
      for (size_t i = 0; i < count; ++i) {
        if (std::none_of(scores[i], scores[i] + kIndexLanes, [&](float x) { return x > own.bar; }))
          continue;
        const size_t page = (from + i) / each;
        const size_t block = placement.first_block(page) + (from + i) % each * kIndexLanes;
        const size_t end_block =
            std::min({complete, placement.first_block(page + 1), block + kIndexLanes});
        for (size_t at = block; at < end_block; ++at) own.offer(scores[i][at - block], at, budget);
      }
    }
  }
  for (size_t row = first; row < end; ++row)
    counts_[row * strip.parts + part] = best[row - first].count;
}

// The keys of the best blocks of all the parts, then those of the unfinished block.
void IndexDriver::choose(const Strip& strip, size_t row) {
  const size_t budget = strip.index.budget_blocks;
  const size_t block_tokens = strip.index.placement.block_tokens;
  uint64_t* candidates = &candidates_[row * strip.parts * 2 * budget];
  size_t count = counts_[row * strip.parts];
  for (size_t part = 1; part < strip.parts; ++part) {
    for (size_t i = 0; i < counts_[row * strip.parts + part]; ++i)
      candidates[count++] = candidates[part * 2 * budget + i];
  }
  LOCKSTEP_CHECK(count >= budget);
  keep_best(candidates, count, budget);
  for (size_t i = 0; i < budget; ++i) candidates[i] = ~static_cast<uint32_t>(candidates[i]);
  std::sort(candidates, candidates + budget);

  uint32_t* const keys = &keys_[row * strip.index.dense_end().index];
  uint32_t* next = keys;
  for (size_t i = 0; i < budget; ++i) {
    for (size_t key = 0; key < block_tokens; ++key)
      *next++ = static_cast<uint32_t>(candidates[i] * block_tokens + key);
  }
  const size_t end = strip.position(row) + 1;
  for (size_t key = end - end % block_tokens; key < end; ++key)
    *next++ = static_cast<uint32_t>(key);
  selections_[row] = {&strip.span, strip.first_row + row, {keys, next}};
}

size_t IndexDriver::scratch_bytes() const {
  return tiles_.capacity() * sizeof(std::byte*) + candidates_.capacity() * sizeof(uint64_t) +
         counts_.capacity() * sizeof(size_t) + keys_.capacity() * sizeof(uint32_t) +
         selections_.capacity() * sizeof(Selection);
}

}  // namespace lockstep
