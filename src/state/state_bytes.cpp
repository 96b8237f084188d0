#include "state/state_bytes.h"

#include <bit>
#include <cstring>

#include "base/error.h"

namespace lockstep {
namespace {

static_assert(std::endian::native == std::endian::little);

bool has_page(const StateLayout& layout, Piece piece) {
  return !piece.is_tail || piece.end % layout.page_tokens != 0;
}

// Of the page that holds the position before `end`.
void clear_slots(std::span<const SlotRun> runs, size_t page_tokens, size_t end, std::byte* page) {
  const size_t start = (end - 1) / page_tokens * page_tokens;
  for (const SlotRun& run : runs) {
    const size_t filled = end / run.slot_tokens - start / run.slot_tokens;
    const size_t kept =
        std::clamp(filled, run.first_slot, run.first_slot + run.slots) - run.first_slot;
    for (size_t i = 0; kept < run.slots && i < run.heads * run.lines; ++i) {
      std::byte* line = page + run.offset + i / run.lines * run.head_bytes +
                        i % run.lines * run.slots * run.slot_bytes;
      std::memset(line + kept * run.slot_bytes, 0, (run.slots - kept) * run.slot_bytes);
    }
  }
}

}  // namespace

size_t bytes_of(const StateLayout& layout, Piece piece) {
  const size_t page = has_page(layout, piece) ? layout.page_bytes : 0;
  if (!piece.is_tail) return page;
  return page + layout.recurrent_bytes +
         layout.window_pages_at(piece.end) * layout.window_page_bytes;
}

void copy_out(const StatePools& pools, const PrefixTree& tree, CacheKey key,
              std::span<const Piece> pieces, std::span<std::byte*> outs) {
  const StateLayout& layout = pools.layout;
  const PrefixTree::Match match = tree.find(key, {});
  for (size_t i = 0; i < pieces.size(); ++i) {
    const Piece piece = pieces[i];
    const bool has_snapshot = piece.is_tail && layout.needs_snapshots();
    const Snapshot* snapshot = has_snapshot ? tree.find(key, {piece.end}).snapshot : nullptr;
    if (match.stored.index < piece.end ||
        (has_snapshot && (snapshot == nullptr || snapshot->position.index != piece.end))) {
      outs[i] = nullptr;
      continue;
    }
    std::byte* out = outs[i];
    const auto put = [&](const PagePool& pool, const Page& page) {
      pool.download(page, out);
      out += pool.page_bytes();
    };
    if (has_page(layout, piece))
      put(pools.pages, match.pages[(piece.end - 1) / layout.page_tokens]);
    if (snapshot == nullptr) continue;
    LOCKSTEP_CHECK(snapshot->window_pages.size() == layout.window_pages_at(piece.end));
    if (snapshot->recurrent) put(pools.recurrent, snapshot->recurrent);
    for (const Page& page : snapshot->window_pages) put(pools.window_pages, page);
  }
}

void clear_unwritten(const StateLayout& layout, Piece piece, std::byte* bytes) {
  if (has_page(layout, piece)) clear_slots(layout.page_slots, layout.page_tokens, piece.end, bytes);
  if (!piece.is_tail || layout.window_pages_at(piece.end) == 0) return;
  clear_slots(layout.window_slots, layout.page_tokens, piece.end,
              bytes + bytes_of(layout, piece) - layout.window_page_bytes);
}

void copy_in(StatePools& pools, PrefixTree& tree, CacheKey key, std::vector<Page> earlier,
             std::span<const Piece> pieces, std::span<const std::string_view> bytes) {
  const StateLayout& layout = pools.layout;
  std::string_view rest;
  const auto take = [&](PagePool& pool) {
    Page page = pool.upload(rest.data());
    rest.remove_prefix(pool.page_bytes());
    return page;
  };
  for (size_t i = 0; i < pieces.size(); ++i) {
    rest = bytes[i];
    LOCKSTEP_CHECK(rest.size() == bytes_of(layout, pieces[i]));
    if (has_page(layout, pieces[i])) earlier.push_back(take(pools.pages));
    LOCKSTEP_CHECK(earlier.size() == layout.pages_for(pieces[i].end));
  }
  const Position end = {pieces.back().end};
  Sequence sequence(pools);
  sequence.share_pages(earlier, end);
  tree.publish(key, sequence);
  if (!pieces.back().is_tail || !layout.needs_snapshots()) return;

  Snapshot snapshot = {.position = end};
  if (layout.recurrent_bytes > 0) snapshot.recurrent = take(pools.recurrent);
  if (layout.window_tokens > 0) snapshot.first_window_page = layout.first_window_page(end);
  while (!rest.empty()) snapshot.window_pages.push_back(take(pools.window_pages));
  sequence.restore(snapshot);
  snapshot = {};
  tree.keep_snapshot(key, sequence);
}

}  // namespace lockstep
