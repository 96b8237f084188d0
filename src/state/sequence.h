// What a model has computed for one run of tokens.
#pragma once

#include <span>
#include <vector>

#include "lockstep/types.h"
#include "state/page_pool.h"

namespace lockstep {

class Sequence {
 public:
  explicit Sequence(PagePool& pool) : pool_(&pool) {}
  Sequence(Sequence&&) = default;
  Sequence& operator=(Sequence&&) = default;

  // The first position that has not been computed. The pages may have room for more.
  [[nodiscard]] Position end() const { return end_; }
  [[nodiscard]] std::span<const Page> pages() const { return pages_; }

  // Makes room for `tokens` from `start`. Checks that `start` is end(), so that no token is ever
  // skipped or applied twice.
  void begin_span(Position start, size_t tokens);
  void finish_span(size_t tokens) { end_ = end_ + tokens; }

  // Forgets the positions from `end` on.
  void truncate(Position end);

 private:
  PagePool* pool_;
  std::vector<Page> pages_;
  Position end_;
};

}  // namespace lockstep
