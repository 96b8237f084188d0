#include "lockstep/forward.h"

#include <algorithm>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/host_memory.h"
#include "base/message_text.h"

namespace lockstep {
namespace {

constexpr std::chrono::milliseconds kOnWaitInterval(50);

// One row of a batch, without its pads.
struct RealRow {
  std::vector<TokenId> tokens;
  std::vector<size_t> columns;  // of each token
  std::vector<TokenId> labels;  // for each token's logits
  std::vector<size_t> scored;   // the cells of the batch that have those labels
};

size_t columns_of(const Batch& batch) {
  const size_t cells = batch.input_ids.size();
  if (cells == 0) fail(ErrorKind::kInvalidArgument, "input_ids is empty");
  if (batch.rows == 0 || cells % batch.rows != 0) {
    fail(ErrorKind::kInvalidArgument, "{} input_ids do not make {} equal rows", cells, batch.rows);
  }
  for (const auto& [name, values] :
       {std::pair{"attention_mask", batch.attention_mask}, {"labels", batch.labels}}) {
    if (!values.empty() && values.size() != cells) {
      fail(ErrorKind::kInvalidArgument, "{} has {} values, but input_ids has {}", name,
           values.size(), cells);
    }
  }
  if (!batch.images.empty() && batch.images.size() != batch.rows) {
    fail(ErrorKind::kInvalidArgument, "expected a list of images for each of the {} rows, found {}",
         batch.rows, batch.images.size());
  }
  return cells / batch.rows;
}

RealRow real_row(const Batch& batch, size_t row, size_t columns, size_t vocabulary) {
  RealRow real;
  for (size_t column = 0; column < columns; ++column) {
    const size_t cell = row * columns + column;
    const auto below = [&](size_t limit, std::string_view name, std::span<const int64_t> values) {
      if (static_cast<uint64_t>(values[cell]) < limit) return static_cast<size_t>(values[cell]);
      fail(ErrorKind::kInvalidArgument, "{}[{}, {}] is {}, which is out of range: expected 0 to {}",
           name, row, column, values[cell], limit - 1);
    };
    if (!batch.attention_mask.empty() && below(2, "attention_mask", batch.attention_mask) == 0)
      continue;
    real.tokens.push_back(token_at(below(vocabulary, "input_ids", batch.input_ids)));
    if (!batch.labels.empty() && batch.labels[cell] != kIgnoredLabel) {
      const TokenId label = token_at(below(vocabulary, "labels", batch.labels));
      if (!real.labels.empty()) {
        real.labels.back() = label;
        real.scored.push_back(cell);
      }
    }
    real.columns.push_back(column);
    real.labels.push_back(kNoLabel);
  }
  return real;
}

// Asks for no row before the first that is kept or scored, so that the cache can supply those.
std::optional<Request> request_for(const Batch& batch, const RealRow& real, size_t first_kept) {
  size_t first = 0;
  while (first < real.tokens.size() && real.columns[first] < first_kept &&
         real.labels[first] == kNoLabel)
    ++first;
  if (first == real.tokens.size()) return std::nullopt;
  return Request{.prompt = real.tokens,
                 .stop = {.max_tokens = 0},
                 .logit_rows = real.labels.size() - first,
                 .top_logprobs = batch.top_logprobs,
                 .cache_salt = batch.cache_salt,
                 .allows_drafts = false,
                 .labels = {real.labels.begin() + first, real.labels.end()}};
}

std::vector<float> room_for_logits(size_t rows, size_t vocabulary) {
  constexpr size_t kSurelyFree = 64 << 20;
  const size_t bytes = rows * vocabulary * sizeof(float);
  if (bytes > kSurelyFree && bytes > available_memory_bytes()) {
    fail(ErrorKind::kLimit,
         "the logits would take {}, but {} is free; lower logits_to_keep, which trims no loss",
         format_bytes(bytes), format_bytes(available_memory_bytes()));
  }
  return std::vector<float>(rows * vocabulary);
}

}  // namespace

ForwardResult forward(Engine& engine, const Batch& batch) {
  const size_t columns = columns_of(batch);
  const size_t vocabulary = engine.limits().vocabulary;
  std::vector<RealRow> rows;
  size_t labels = 0;
  for (size_t row = 0; row < batch.rows; ++row)
    labels += rows.emplace_back(real_row(batch, row, columns, vocabulary)).scored.size();
  if (!batch.labels.empty() && labels == 0) {
    fail(ErrorKind::kInvalidArgument,
         "no label can be scored: each is -100, a pad's, or that of a row's first token");
  }

  ForwardResult result;
  if (batch.returns_logits)
    result.logit_columns =
        batch.logits_to_keep == 0 ? columns : std::min(columns, batch.logits_to_keep);
  result.logits = room_for_logits(batch.rows * result.logit_columns, vocabulary);
  result.position_ids.assign(batch.input_ids.size(), -1);
  result.scores.resize(batch.labels.size());
  const size_t first_kept = columns - result.logit_columns;
  std::vector<Request> requests;
  std::vector<const RealRow*> requested;
  for (size_t row = 0; row < batch.rows; ++row) {
    const RealRow& real = rows[row];
    for (size_t i = 0; i < real.columns.size(); ++i)
      result.position_ids[row * columns + real.columns[i]] = static_cast<int64_t>(i);
    std::optional<Request> request = request_for(batch, real, first_kept);
    if (!request) continue;
    if (!batch.images.empty()) request->images = batch.images[row];
    float* logits = result.logits.data() + row * result.logit_columns * vocabulary;
    if (real.columns.back() >= first_kept) {
      request->on_logits = [=, &real](Position position, std::span<const float> values) {
        if (const size_t column = real.columns[position.index]; column >= first_kept)
          std::copy(values.begin(), values.end(), logits + (column - first_kept) * vocabulary);
      };
    }
    requests.push_back(std::move(*request));
    requested.push_back(&real);
  }

  std::vector<Generation> generations = engine.submit_all(std::move(requests));
  std::vector<float> logprobs;
  for (size_t i = 0; i < generations.size(); ++i) {
    while (batch.on_wait && generations[i].next(kOnWaitInterval)) batch.on_wait();
    Result done = generations[i].wait();
    result.cached_tokens += done.cached_tokens;
    result.computed_tokens += done.computed_tokens;
    result.tower_passes += done.tower_passes;
    for (size_t j = 0; j < done.scores.size(); ++j) {
      logprobs.push_back(done.scores[j].logprob);
      result.scores[requested[i]->scored[j]] = std::move(done.scores[j]);
    }
  }
  LOCKSTEP_CHECK(logprobs.size() == labels);
  if (labels > 0) result.loss = mean_loss(std::move(logprobs));
  return result;
}

double mean_loss(std::vector<float> logprobs) {
  const StandardFloatMode float_mode;
  std::sort(logprobs.begin(), logprobs.end(), std::greater());
  double total = 0;
  for (const float logprob : logprobs) total -= logprob;
  return total / static_cast<double>(logprobs.size());
}

ForwardResult TokenSequence::append(Engine& engine, const Batch& more) {
  if (!more.images.empty())
    fail(ErrorKind::kUnsupported, "a sequence takes no images; use forward() for them");
  Batch whole = more;
  whole.attention_mask = {};
  const size_t added = columns_of(whole);
  const size_t earlier = ids_.size();
  if (more.rows != 1)
    fail(ErrorKind::kInvalidArgument, "a sequence takes one row, found {}", more.rows);
  if (!more.attention_mask.empty() && more.attention_mask.size() < earlier + added) {
    fail(ErrorKind::kInvalidArgument,
         "attention_mask is too short: it has {} columns, for {} earlier cells and {} new ones",
         more.attention_mask.size(), earlier, added);
  }

  TokenSequence longer = *this;
  longer.ids_.insert(longer.ids_.end(), more.input_ids.begin(), more.input_ids.end());
  if (!more.attention_mask.empty())
    longer.mask_.assign(more.attention_mask.begin(), more.attention_mask.end());
  longer.mask_.resize(earlier + added, 1);
  std::vector<int64_t> labels(more.labels.empty() ? 0 : earlier, kIgnoredLabel);
  labels.insert(labels.end(), more.labels.begin(), more.labels.end());
  whole.input_ids = longer.ids_;
  whole.attention_mask = longer.mask_;
  whole.labels = labels;
  if (more.logits_to_keep == 0 || more.logits_to_keep > added) whole.logits_to_keep = added;

  ForwardResult result = forward(engine, whole);
  result.position_ids.erase(result.position_ids.begin(), result.position_ids.end() - added);
  if (!labels.empty()) result.scores.erase(result.scores.begin(), result.scores.end() - added);
  *this = std::move(longer);
  return result;
}

void TokenSequence::rewind(size_t cells) {
  if (cells > ids_.size()) {
    fail(ErrorKind::kInvalidArgument, "cannot rewind to {} cells: the sequence has {}", cells,
         ids_.size());
  }
  ids_.resize(cells);
  mask_.resize(cells);
}

}  // namespace lockstep
