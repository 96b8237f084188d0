#include "engine/drafting/draft_runtime.h"

#include <algorithm>

namespace lockstep {
namespace {

// Vocabularies list their tokens roughly by frequency, and end with their special ones.
constexpr size_t kCommonTokens = 24 << 10;
constexpr size_t kFinalPanels = 8;
constexpr size_t kRecentTokens = 2048;
constexpr size_t kRecentPanels = 128;

}  // namespace

DraftRuntime::DraftRuntime(const Model& model, const DraftSetting& setting, size_t max_rows)
    : model_(model),
      cache_bytes_(setting.cache_bytes),
      prefix_cache_(setting.prefix_cache),
      pools_(model.state, model.backend()),
      tree_(model.state, setting.prefix_cache ? setting.cache_bytes / 2 : 0),
      runner_(model, max_rows) {
  model.weights->load(setting.progress);
}

// It leaves room for a step's window pages, and for a new recurrent state with a copy to go back
// to.
bool DraftRuntime::reserve(Sequence& sequence, size_t tokens) {
  if (tokens > (model_.position_embedding ? model_.context_tokens : kMaxContextTokens))
    return false;
  const StateLayout& layout = pools_.layout;
  const size_t pages = layout.pages_for(tokens);
  if (pages <= sequence.pages().size()) return true;
  const size_t window_pages =
      pools_.window_pages.pages_in_use() + layout.pages_for(runner_.max_rows());
  const size_t others = window_pages * layout.window_page_bytes +
                        (pools_.recurrent.pages_in_use() + 2) * layout.recurrent_bytes;
  const size_t allowed = (cache_bytes_ - std::min(cache_bytes_, others)) / layout.page_bytes;
  const size_t wanted = pools_.pages.pages_in_use() + pages - sequence.pages().size();
  if (wanted > allowed && !tree_.evict_pages(wanted - allowed)) return false;
  sequence.reserve(tokens);
  return true;
}

// Shares no page beyond the resume position, so the sequence can rewind what it computes next.
void DraftRuntime::resume(Sequence& sequence, CacheKey key) {
  PrefixTree::Match match = tree_.find(key, {key.tokens.size()});
  if (match.resume <= sequence.end()) return;
  match.pages.resize(pools_.layout.pages_for(match.resume.index));
  sequence.share_pages(match.pages, match.resume);
  match.advance(sequence);
}

void DraftRuntime::publish(Sequence& sequence, CacheKey key) {
  if (!prefix_cache_ || sequence.fault()) return;
  tree_.publish(key, sequence);
  tree_.keep_snapshot(key, sequence);
}

std::vector<size_t> DraftRuntime::shortlist_for(std::span<const TokenId> tokens) const {
  // A head that scores clusters of tokens is small already.
  if (model_.head->matrix.outputs < model_.vocabulary || model_.vocabulary <= 3 * kCommonTokens)
    return {};
  const size_t count = model_.head->matrix.panels();
  std::vector<bool> is_listed(count);
  std::fill_n(is_listed.begin(), kCommonTokens / kPanelRows, true);
  std::fill_n(is_listed.rbegin(), kFinalPanels, true);
  const std::span<const TokenId> recent = tokens.last(std::min(tokens.size(), kRecentTokens));
  size_t added = 0;
  for (auto token = recent.rbegin(); token != recent.rend() && added < kRecentPanels; ++token) {
    if (is_image_item(*token)) continue;
    const size_t panel = index_of(*token) / kPanelRows;
    added += !is_listed[panel];
    is_listed[panel] = true;
  }
  std::vector<size_t> panels;
  for (size_t panel = 0; panel < count; ++panel) {
    if (is_listed[panel]) panels.push_back(panel);
  }
  return panels;
}

void DraftRuntime::forward(
    std::span<const Span> spans,
    FunctionRef<void(size_t span, std::span<const float> logits)> on_logits) {
  for (size_t first = 0, end = 0; first < spans.size(); first = end) {
    size_t rows = spans[end++].tokens.size();
    for (; end < spans.size() && rows + spans[end].tokens.size() <= runner_.max_rows(); ++end)
      rows += spans[end].tokens.size();
    runner_.forward(spans.subspan(first, end - first), [&](const LogitsRow& row) {
      if (row.is_finite) on_logits(first + row.span, row.values);
    });
  }
}

void DraftRuntime::project(const Linear* linear, const float* input, float* output) {
  Backend& backend = model_.backend();
  Columns both(projected_.fit(backend, 1, linear->matrix.inputs + linear->matrix.outputs));
  const Rows from = both.take(linear->matrix.inputs);
  const Rows to = both.rest();
  backend.upload_rows(input, from);
  backend.project(from, nullptr, {{linear, to}});
  backend.download_rows(to, output);
}

}  // namespace lockstep
