#include "state/sequence.h"

#include "base/error.h"

namespace lockstep {

void Sequence::begin_span(Position start, size_t tokens) {
  LOCKSTEP_CHECK(start == end_);
  const size_t needed = divide_up(start.index + tokens, pool_->page_tokens());
  while (pages_.size() < needed) pages_.push_back(pool_->allocate());
}

void Sequence::truncate(Position end) {
  LOCKSTEP_CHECK(end <= end_);
  end_ = end;
  pages_.resize(divide_up(end.index, pool_->page_tokens()));
}

}  // namespace lockstep
