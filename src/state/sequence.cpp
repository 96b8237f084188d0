#include "state/sequence.h"

#include <algorithm>

#include "base/error.h"

namespace lockstep {

void Sequence::reserve(size_t tokens) {
  const size_t needed = pools_->layout.pages_for(tokens);
  while (pages_.size() < needed) pages_.push_back(pools_->pages.allocate());
}

void Sequence::begin_span(Position start, size_t tokens) {
  LOCKSTEP_CHECK(start == live_.position && start <= stored_);
  const StateLayout& layout = pools_->layout;
  reserve(start.index + tokens);
  if (layout.recurrent_bytes > 0 && !live_.recurrent) {
    LOCKSTEP_CHECK(start.index == 0);
    live_.recurrent = pools_->recurrent.zeroed();
  }
  if (layout.window_tokens == 0) return;
  const size_t needed = layout.pages_for(start.index + tokens) - live_.first_window_page;
  while (live_.window_pages.size() < needed)
    live_.window_pages.push_back(pools_->window_pages.allocate());
}

void Sequence::finish_span(size_t tokens) {
  live_.position = live_.position + tokens;
  stored_ = std::max(stored_, live_.position);
  if (pools_->layout.window_tokens == 0) return;
  const size_t first = pools_->layout.first_window_page(live_.position);
  std::vector<Page>& window = live_.window_pages;
  window.erase(window.begin(), window.begin() + (first - live_.first_window_page));
  live_.first_window_page = first;
}

void Sequence::settle_drafts(size_t accepted) {
  LOCKSTEP_CHECK(stored_ == live_.position);
  finish_span(accepted);
  drop_beyond_end();
}

void Sequence::rewind(Snapshot snapshot) {
  LOCKSTEP_CHECK(snapshot.position <= live_.position);
  live_ = std::move(snapshot);
  stored_ = live_.position;
  drop_beyond_end();
}

// Rows beyond the end stay in their last page, where nothing sees them until they are written
// again.
void Sequence::drop_beyond_end() {
  const size_t pages = pools_->layout.pages_for(live_.position.index);
  pages_.resize(pages);
  if (!live_.window_pages.empty()) live_.window_pages.resize(pages - live_.first_window_page);
  if (fault_ && *fault_ >= live_.position) fault_.reset();
}

void Sequence::share_pages(std::span<const Page> pages, Position stored) {
  const StateLayout& layout = pools_->layout;
  LOCKSTEP_CHECK(stored > stored_ && pages.size() == layout.pages_for(stored.index));
  pages_.resize(std::max(pages_.size(), pages.size()));
  std::copy(pages.begin(), pages.end(), pages_.begin());
  if (stored.index % layout.page_tokens != 0) {
    pages_[pages.size() - 1] = pools_->pages.copy(pages.back());
  }
  stored_ = stored;
}

void Sequence::share_page(size_t index, const Page& page) {
  LOCKSTEP_CHECK((index + 1) * pools_->layout.page_tokens <= stored_.index);
  pages_[index] = page;
}

Snapshot Sequence::snapshot() const {
  Snapshot snapshot = live_;
  if (live_.recurrent) snapshot.recurrent = pools_->recurrent.copy(live_.recurrent);
  return snapshot;
}

void Sequence::restore(const Snapshot& snapshot) {
  LOCKSTEP_CHECK(snapshot.position <= stored_);
  live_ = snapshot;
  if (snapshot.recurrent) live_.recurrent = pools_->recurrent.copy(snapshot.recurrent);
  if (!live_.window_pages.empty() && snapshot.position.index % pools_->layout.page_tokens != 0) {
    live_.window_pages.back() = pools_->window_pages.copy(snapshot.window_pages.back());
  }
}

void Sequence::skip_to(Position position) {
  LOCKSTEP_CHECK(!pools_->layout.needs_snapshots() && position <= stored_);
  live_.position = position;
}

}  // namespace lockstep
