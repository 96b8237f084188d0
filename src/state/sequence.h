// What a model has computed for one run of tokens.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "lockstep/types.h"
#include "state/state_pools.h"

namespace lockstep {

// The state that depends on where a sequence stands, and so cannot be cut back or skipped forward:
// recurrent state, and the pages of sliding windows.
struct Snapshot {
  Position position;
  Page recurrent;
  size_t first_window_page = 0;
  std::vector<Page> window_pages;
};

// Pages may be shared, since a row that has been stored is never written again. Only one sequence
// ever appends to a page; any other takes a copy.
class Sequence {
 public:
  explicit Sequence(StatePools& pools) : pools_(&pools) {}
  Sequence(Sequence&&) = default;
  Sequence& operator=(Sequence&&) = default;

  // The first position that has not been computed.
  [[nodiscard]] Position end() const { return live_.position; }
  // The first position that pages() lack. It lies beyond end() when they came from a cache that
  // had no snapshot so far on.
  [[nodiscard]] Position stored() const { return stored_; }
  [[nodiscard]] std::span<const Page> pages() const { return pages_; }
  [[nodiscard]] const StatePools& pools() const { return *pools_; }
  [[nodiscard]] const Snapshot& live() const { return live_; }

  // Makes room in pages() for the positions before `tokens`.
  void reserve(size_t tokens);

  // Makes room for `tokens` from `start`. Checks that `start` is end(), so that no token's
  // transition is ever skipped or applied twice.
  void begin_span(Position start, size_t tokens);
  // Advances, and releases the window pages that no later token sees.
  void finish_span(size_t tokens);
  // After a span with drafts, of which only the rest has been finished: advances past the
  // `accepted` ones, whose recurrent transitions have been made, and forgets the others.
  void settle_drafts(size_t accepted);

  // The first position at which the model's values were not finite. Nothing from there on may be
  // used, or given to a cache.
  [[nodiscard]] std::optional<Position> fault() const { return fault_; }
  void mark_fault(Position position) { fault_ = fault_.value_or(position); }

  // Takes `pages` for its own. They hold the rows of this sequence's tokens before `stored`, which
  // is further than it has come. Its position does not change.
  void share_pages(std::span<const Page> pages, Position stored);
  // Exchanges a whole page for one with the same rows.
  void share_page(size_t index, const Page& page);

  [[nodiscard]] Snapshot snapshot() const;
  // Goes back to a snapshot of its own, after which nothing has been published.
  void rewind(Snapshot snapshot);
  // The only two ways of moving forward without computing. Both need the pages up to there, and a
  // model that needs snapshots cannot skip.
  void restore(const Snapshot& snapshot);
  void skip_to(Position position);

 private:
  void drop_beyond_end();

  StatePools* pools_;
  std::vector<Page> pages_;
  Position stored_;
  Snapshot live_;
  std::optional<Position> fault_;
};

}  // namespace lockstep
