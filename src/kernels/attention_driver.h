// Spreads attention over threads. Every way of doing so cuts the keys at the same absolute
// positions, and merges the segments from left to right.
#pragma once

#include <vector>

#include "base/memory.h"
#include "base/thread_pool.h"
#include "kernels/kernel_table.h"
#include "kernels/operations.h"

namespace lockstep {

class AttentionDriver {
 public:
  AttentionDriver(const KernelTable& kernels, ThreadPool& pool);

  void run(const Attention& attention);
  void poison_scratch() { partials_.poison(); }

 private:
  // Queries that share their keys, and take one pass over them: a KV head's, of a few tokens.
  struct Bundle {
    const SpanView* span;
    size_t kv_head;
    size_t first_query;  // in the span's queries of this KV head, by token and then by head
    size_t queries;
    size_t first_segment;
    size_t end_segment;
  };

  void prepare_row(const Attention& attention, const SpanView& span, size_t row) const;
  void plan(const Attention& attention);
  void attend(const Attention& attention, const Bundle& bundle, size_t segment,
              float* partials) const;
  void finish(const Attention& attention, const Bundle& bundle, const float* totals) const;
  void run_by_bundle(const Attention& attention);
  void run_by_segment(const Attention& attention, size_t slot_floats);

  KernelTable kernels_;
  ThreadPool& pool_;
  std::vector<Bundle> bundles_;
  Memory partials_;
};

}  // namespace lockstep
