// Spreads attention over threads. Every way of doing so cuts the keys at the same absolute
// positions, and merges the segments from left to right.
//
// Selected keys are gathered, a segment at a time. They count as if they followed the first of them
// without a gap, so a selection that leaves nothing out gives the bits of dense attention.
#pragma once

#include <vector>

#include "backend/cpu/kernel_table.h"
#include "backend/operations.h"
#include "base/memory.h"
#include "base/thread_pool.h"

namespace lockstep {

// The keys that one row may attend to, as far as it sees them. They ascend, and none is repeated.
struct Selection {
  const SpanView* span;
  size_t row;
  std::span<const uint32_t> keys;
};

class AttentionDriver {
 public:
  AttentionDriver(const KernelTable& kernels, ThreadPool& pool);

  // Stores every row's keys and values, and attends for the rows before `dense_end`.
  void run(const op::Attend& attention, Position dense_end = {SIZE_MAX});
  // Afterwards, for any of the other rows.
  void run_selected(const op::Attend& attention, std::span<const Selection> selections);

  void poison_scratch() {
    partials_.poison();
    gathered_.poison();
  }

 private:
  // Queries that take one pass over the same keys: those of one KV head, for a few tokens.
  struct QueryTile {
    const SpanView* span;
    size_t kv_head;
    size_t first_query;  // in the span's queries of this KV head, by token and then by head
    size_t queries;
    size_t first_segment;
    size_t end_segment;
    std::span<const uint32_t> selected;  // for one row; if empty, all that each query sees
  };

  // The tile that a thread has last worked on, as attention in integers takes it.
  struct RoundedTile {
    Int8Query queries[kSegmentQueries];
    const QueryTile* of = nullptr;
  };

  void prepare(const op::Attend& attention);
  [[nodiscard]] bool prepare_head(const op::Attend& attention, size_t row, size_t head) const;
  void plan(const op::Attend& attention, Position dense_end);
  void run_tiles(const op::Attend& attention);
  KeyRange gather(const op::Attend& attention, const QueryTile& part, size_t segment,
                  std::byte* tiles) const;
  void attend(const op::Attend& attention, const QueryTile& part, size_t segment, size_t thread,
              float* partials);
  const Int8Query* rounded_queries(const op::Attend& attention, const QueryTile& part,
                                   size_t thread);
  void finish(const op::Attend& attention, const QueryTile& part, const float* totals) const;
  void run_by_tile(const op::Attend& attention);
  void run_by_segment(const op::Attend& attention, size_t most_queries, size_t segments);

  KernelTable kernels_;
  ThreadPool& pool_;
  std::vector<QueryTile> query_tiles_;
  std::vector<uint8_t> faults_;  // [row][KV head]
  Memory partials_;
  std::vector<RoundedTile> rounded_;  // for each thread
  Memory gathered_;                   // a segment for each thread
};

}  // namespace lockstep
