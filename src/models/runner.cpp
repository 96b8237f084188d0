#include "models/runner.h"

#include <algorithm>

#include "base/error.h"
#include "base/float_mode.h"
#include "models/rotations.h"

namespace lockstep {
namespace {

// How many of the span's first rows come from a tower.
size_t image_rows_in(const Span& span) {
  if (span.image_rows.empty()) return 0;
  return std::min(span.tokens.size(), span.media->range_from(span.start)->end() - span.start.index);
}

KeyRange whole_image_of(const Span& span) {
  if (span.image_rows.empty() || !span.media->is_unsplittable()) return {};
  const ImageRange& range = *span.media->range_from(span.start);
  LOCKSTEP_CHECK(span.start.index == range.start && span.tokens.size() == range.rows);
  return {range.start, range.end()};
}

}  // namespace

std::span<const float> LogitsRow::checked() const {
  if (!is_finite) {
    fail(ErrorKind::kNumeric,
         "the logits at position {} are not finite; the model's weights may be damaged",
         position.index);
  }
  return values;
}

void require_known_tokens(const Model& model, std::span<const TokenId> tokens) {
  for (const TokenId token : tokens) {
    if (index_of(token) < model.vocabulary) continue;
    fail(ErrorKind::kInvalidArgument, "token id {} is out of range: the model has ids 0 to {}",
         static_cast<int32_t>(token), model.vocabulary - 1);
  }
}

Runner::Runner(const Model& model, size_t max_rows)
    : model_(model),
      backend_(model.backend()),
      max_rows_(max_rows),
      tape_(backend_),
      pipeline_(model, max_rows),
      residual_(backend_, max_rows, model.residual_width()),
      embeddings_(backend_, model.keeps_embeddings ? max_rows : 0, model.width),
      branch_(backend_, max_rows, model.width),
      rotations_(backend_, max_rows, model.rotary_width()),
      scratch_(backend_, max_rows, model.scratch_width()),
      features_(backend_, max_rows, model.feature_width),
      logits_(backend_, model.head != nullptr ? kHeadRows : 0, model.vocabulary),
      verdicts_(backend_, 1, max_rows + kHeadRows),
      host_verdicts_(max_rows + kHeadRows),
      visible_(max_rows) {
  backend_.reserve(max_rows, model.weights->widest_input());
}

void Runner::forward(std::span<const Span> step, LogitsCallback on_logits, ThreadPool* pool) {
  const StandardFloatMode float_mode;
  lay_out(step);
  tape_.clear();
  StepRows rows = embed(step);
  const auto advance = [&] {
    if (model_.borrows_state) return;
    for (const Span& span : step) span.sequence->finish_span(span.tokens.size() - span.draft_rows);
  };
  const auto gives_features = [](const Span& span) { return !span.features.empty(); };
  if (std::ranges::all_of(step, gives_features) && wanted_.rows.empty() && wanted_blocks_.empty()) {
    for (const auto& layer : model_.layers)
      layer->store_context(rows, residual_.first(tokens_.size()));
    model_.weights->require_unchanged();
    return advance();
  }
  pipeline_.begin(step, rows, residual_.first(tokens_.size()));
  const Rows hidden = run_layers(rows);
  advance();

  // The first logits are computed before anything is downloaded, so that a step that decodes waits
  // for the back end only once.
  for (size_t first = 0; first == 0 || first < hidden.count; first += kHeadRows) {
    const Rows logits = run_head(hidden.slice(first, std::min(kHeadRows, hidden.count - first)));
    backend_.download_rows(verdicts(0, tokens_.size() + logits.count), host_verdicts_.data());
    model_.weights->require_unchanged();
    if (first == 0) collect(step);
    deliver(step, first, logits, on_logits, pool);
  }
}

void Runner::settle_drafts(std::span<const Span> step, std::span<const size_t> accepted) {
  const StandardFloatMode float_mode;
  spans_.clear();
  size_t first_row = 0;
  for (size_t i = 0; i < step.size(); ++i) {
    const Span& span = step[i];
    const Snapshot& live = span.sequence->live();
    LOCKSTEP_CHECK(accepted[i] <= span.draft_rows &&
                   live.position + span.draft_rows == span.start + span.tokens.size());
    if (accepted[i] > 0) {
      spans_.push_back({.first_row = first_row,
                        .rows = accepted[i],
                        .start = live.position,
                        .recurrent = reinterpret_cast<float*>(live.recurrent.get())});
    }
    first_row += span.draft_rows;
  }
  if (!spans_.empty()) {
    pipeline_.replay(spans_, step[0].sequence->pools());
    tape_.replay(spans_);
  }
  for (size_t i = 0; i < step.size(); ++i) {
    if (step[i].draft_rows > 0) step[i].sequence->settle_drafts(accepted[i]);
  }
}

// A head that stays in its file can only be read whole.
void Runner::choose_head_parts(std::span<const size_t> shortlist) {
  const Linear& head = *model_.head;
  head_parts_.clear();
  if (shortlist.empty() || head.matrix.data == nullptr) return head_parts_.push_back({head, 0});
  for (size_t i = 0; i < shortlist.size(); ++i) {
    const size_t first = shortlist[i] * kPanelRows;
    if (i == 0 || shortlist[i] != shortlist[i - 1] + 1) {
      Linear& part = head_parts_.emplace_back(HeadPart{head, first}).linear;
      part.matrix.data = head.matrix.panel(shortlist[i]);
      part.matrix.outputs = 0;
      if (head.bias != nullptr) part.bias += first;
    }
    head_parts_.back().linear.matrix.outputs += std::min(kPanelRows, head.matrix.outputs - first);
  }
}

void Runner::lay_out(std::span<const Span> step) {
  size_t page_count = 0;
  for (const Span& span : step) {
    for (const TokenId& token : span.tokens) {
      if (span.media == nullptr || !is_image_item(token)) require_known_tokens(model_, {&token, 1});
    }
    LOCKSTEP_CHECK(span.logit_rows <= span.tokens.size() && span.draft_rows <= span.logit_rows);
    LOCKSTEP_CHECK(span.features.empty() ||
                   span.features.size() == span.tokens.size() * model_.feature_width);
    LOCKSTEP_CHECK(span.start.index + span.tokens.size() <=
                   (model_.position_embedding ? model_.context_tokens : kMaxContextTokens));
    LOCKSTEP_CHECK(std::none_of(
        step.data(), &span, [&](const Span& other) { return other.sequence == span.sequence; }));
    if (model_.borrows_state) {
      LOCKSTEP_CHECK(span.start + span.tokens.size() <= span.sequence->end());
    } else {
      span.sequence->begin_span(span.start, span.tokens.size());
    }
    page_count += span.sequence->pages().size() + span.sequence->live().window_pages.size();
  }

  for (auto* list : {&tokens_, &positions_, &wanted_blocks_}) list->clear();
  spans_.clear();
  pages_.resize(page_count);
  std::byte** next_page = pages_.data();
  const auto addresses_of = [&](std::span<const Page> pages) {
    for (const Page& page : pages) *next_page++ = page.get();
    return std::span(next_page - pages.size(), pages.size());
  };
  for (const Span& span : step) {
    const Sequence& sequence = *span.sequence;
    const Snapshot& live = sequence.live();
    spans_.push_back(
        {.first_row = tokens_.size(),
         .rows = span.tokens.size(),
         .start = span.start,
         .full = {addresses_of(sequence.pages()), 0, sequence.stored()},
         .windowed = {addresses_of(live.window_pages), live.first_window_page, span.start},
         .recurrent = reinterpret_cast<float*>(live.recurrent.get()),
         .draft_rows = span.draft_rows,
         .image = whole_image_of(span)});
    for (size_t i = 0; i < span.tokens.size(); ++i) {
      // A drafter's vocabulary may be a little smaller than its target's.
      tokens_.push_back(is_image_item(span.tokens[i])
                            ? std::min(index_of(span.media->stand_in()), model_.vocabulary - 1)
                            : index_of(span.tokens[i]));
      positions_.push_back(span.start.index + i);
    }
    if (span.hidden != nullptr) {
      LOCKSTEP_CHECK(wanted_blocks_.empty() ||
                     (wanted_blocks_ == span.hidden->blocks &&
                      hidden_is_of_logit_rows_ == span.hidden->of_logit_rows));
      wanted_blocks_ = span.hidden->blocks;
      hidden_is_of_logit_rows_ = span.hidden->of_logit_rows;
    }
    LOCKSTEP_CHECK(std::ranges::equal(span.shortlist, step[0].shortlist));
  }
  LOCKSTEP_CHECK(tokens_.size() <= max_rows_);
  list_wanted_rows(step);
  LOCKSTEP_CHECK(model_.head != nullptr || wanted_.rows.empty());
  if (model_.head != nullptr)
    choose_head_parts(step.empty() ? std::span<const size_t>() : step[0].shortlist);
  if (wanted_blocks_.empty()) return;
  hidden_rows_ = hidden_.fit(backend_, max_rows_, wanted_blocks_.size() * model_.residual_width())
                     .slice(0, tokens_.size());
}

void Runner::list_wanted_rows(std::span<const Span> step) {
  for (auto* list : {&wanted_.rows, &wanted_.in_spans, &wanted_.tokens, &wanted_.positions})
    list->clear();
  wanted_.spans.clear();
  for (size_t i = 0; i < step.size(); ++i) {
    if (step[i].logit_rows == 0) continue;
    const SpanView& whole = spans_[i];
    const size_t skipped = whole.rows - step[i].logit_rows;
    SpanView& tail = wanted_.spans.emplace_back(whole);
    tail.first_row = wanted_.rows.size();
    tail.rows = step[i].logit_rows;
    tail.start = whole.start + skipped;
    for (size_t row = whole.first_row + skipped; row < whole.first_row + whole.rows; ++row) {
      wanted_.rows.push_back(row);
      wanted_.in_spans.push_back(i);
      wanted_.tokens.push_back(tokens_[row]);
      wanted_.positions.push_back(positions_[row]);
    }
  }
}

StepRows Runner::embed(std::span<const Span> step) {
  const size_t count = tokens_.size();
  const Rows residual = residual_.first(count).columns(0, model_.width);
  const StepRows rows = {.backend = backend_,
                         .tape = tape_,
                         .spans = spans_,
                         .tokens = tokens_,
                         .positions = positions_,
                         .visible = {visible_.data(), count},
                         .rotations = rotations_.first(count),
                         .embeddings = embeddings_.first(count),
                         .features = features_.first(count),
                         .branch = branch_.first(count),
                         .scratch = scratch_.first(count)};
  backend_.run(op::LookUp{model_.token_embedding, tokens_, residual});
  if (model_.embedding_scale != 1)
    backend_.run(op::Scale{residual, model_.embedding_scale, residual});
  place_images(step, residual);
  add_types_and_positions(step, residual);
  if (model_.embedding_norm)
    backend_.run(op::Normalise{residual, *model_.embedding_norm, residual});
  if (model_.keeps_embeddings) backend_.copy_rows(residual, rows.embeddings);
  repeat_first_stream(backend_, residual_.first(count), model_.width);
  fill_rotations(model_, step, rows.rotations);
  for (size_t i = 0; i < step.size(); ++i) {
    if (step[i].features.empty()) continue;
    backend_.upload_rows(step[i].features.data(),
                         rows.features.slice(spans_[i].first_row, spans_[i].rows));
  }
  return rows;
}

// A tower's row begins with the embedding. Each further part is added after one of the first
// blocks.
void Runner::place_images(std::span<const Span> step, Rows residual) {
  later_image_rows_.clear();
  for (size_t i = 0; i < step.size(); ++i) {
    const size_t count = image_rows_in(step[i]);
    if (count == 0) continue;
    const size_t first = spans_[i].first_row;
    const size_t width = step[i].image_rows.size() / count;
    const Rows given = image_rows_.fit(backend_, max_rows_, width).slice(first, count);
    backend_.upload_rows(step[i].image_rows.data(), given);
    Columns parts(given);
    backend_.copy_rows(parts.take(model_.width), residual.slice(first, count));
    for (size_t block = 0; block + 1 < width / model_.width; ++block)
      later_image_rows_.push_back({model_.block_ends.at(block), first, parts.take(model_.width)});
  }
}

void Runner::add_types_and_positions(std::span<const Span> step, Rows residual) {
  std::vector<size_t> table_rows;
  if (model_.type_embedding) {
    for (const Span& span : step) {
      for (size_t i = 0; i < span.tokens.size(); ++i)
        table_rows.push_back(model_.token_types > 1 && i >= span.second_type_start ? 1 : 0);
    }
    backend_.run(op::LookUp{*model_.type_embedding, table_rows, residual, true});
  }
  if (!model_.position_embedding) return;
  table_rows = positions_;
  for (size_t& row : table_rows) row += model_.first_position_row;
  backend_.run(op::LookUp{*model_.position_embedding, table_rows, residual, true});
}

// Returns the final residual of the rows that want logits. The other rows stop after the last layer
// that keeps state, unless a later block's output is wanted of them.
Rows Runner::run_layers(StepRows& rows) {
  const size_t layers = model_.layers.size();
  const size_t mixing = model_.mixing_layers();
  size_t for_all_rows = mixing;
  for (const size_t block : wanted_blocks_) {
    const size_t end = model_.block_ends.at(block);
    if (!hidden_is_of_logit_rows_) for_all_rows = std::max(for_all_rows, end);
  }
  for (const LaterRows& later : later_image_rows_)
    for_all_rows = std::max(for_all_rows, later.after_layers);

  Rows residual = residual_.first(tokens_.size());
  for (size_t done = 0;; ++done) {
    for (const auto& [after_layers, first_row, added] : later_image_rows_) {
      if (after_layers != done) continue;
      pipeline_.fetch();
      backend_.run(op::Blend{residual.slice(first_row, added.count), 1, added, 1});
    }
    // Keys and values are stored finite, so later rows would not show what went wrong in these.
    if (done == mixing) backend_.run(op::CheckFinite{residual, verdicts(0, residual.count)});
    keep_hidden(done, residual);
    if (done == for_all_rows && wanted_.rows.empty()) return {};
    if (done == for_all_rows && wanted_.rows.size() < residual.count)
      keep_wanted_rows(rows, residual);
    if (done == layers) break;
    if (done < pipeline_.layers()) {
      pipeline_.run(done);
    } else {
      pipeline_.fetch();
      model_.layers[done]->run(rows, residual);
    }
  }
  const Rows hidden = residual.columns(0, model_.width);
  if (model_.final_mixer) model_.final_mixer->mix(backend_, residual, rows.scratch, hidden, {});
  return hidden;
}

// Narrows the step to the rows that want logits.
void Runner::keep_wanted_rows(StepRows& rows, Rows& residual) {
  const size_t count = wanted_.rows.size();
  const auto gather = [&](Rows& each) {
    if (each.width > 0) backend_.run(op::Gather{each, wanted_.rows});
    each.count = count;
  };
  for (Rows* each : {&residual, &rows.rotations, &rows.features}) gather(*each);
  if (model_.keeps_embeddings) gather(rows.embeddings);
  if (!wanted_blocks_.empty() && hidden_is_of_logit_rows_) gather(hidden_rows_);
  rows.branch.count = count;
  rows.scratch.count = count;
  rows.visible = rows.visible.first(count);
  rows.spans = wanted_.spans;
  rows.tokens = wanted_.tokens;
  rows.positions = wanted_.positions;
}

void Runner::keep_hidden(size_t layers_done, Rows residual) {
  for (size_t i = 0; i < wanted_blocks_.size(); ++i) {
    if (model_.block_ends[wanted_blocks_[i]] != layers_done) continue;
    pipeline_.fetch();
    const Rows kept = hidden_rows_.columns(i * residual.width, residual.width);
    if (layers_done < model_.layers.size() || model_.final_mixer) {
      backend_.copy_rows(residual, kept);
    } else {
      backend_.run(op::Normalise{residual, model_.final_norm, kept});
    }
  }
}

Rows Runner::verdicts(size_t first, size_t count) const {
  return {verdicts_.first(1).data + first, count, 1, 1};
}

// Returns the logits of the head's parts, side by side.
Rows Runner::run_head(Rows hidden) {
  if (hidden.count == 0) return {};
  std::vector<Projection> projections;
  Rows logits = logits_.first(hidden.count).columns(0, 0);
  for (const HeadPart& part : head_parts_) {
    const Rows output = logits.columns(logits.width, part.linear.matrix.outputs);
    projections.push_back({&part.linear, output, false, model_.logit_scale});
    logits.width += output.width;
  }
  backend_.run(op::Project{hidden, &model_.final_norm, projections, Stage::kHead});
  if (model_.logit_cap) backend_.run(op::SoftCap{logits, *model_.logit_cap});
  backend_.run(op::CheckFinite{logits, verdicts(tokens_.size(), logits.count)});
  return logits;
}

// Marks the sequences' faults, and downloads the hidden states that are wanted.
void Runner::collect(std::span<const Span> step) {
  size_t first_wanted = 0;
  for (size_t i = 0; i < step.size(); ++i) {
    const SpanView& view = spans_[i];
    for (size_t row = 0; row < view.rows && !model_.borrows_state; ++row) {
      if (host_verdicts_[view.first_row + row] == 0) step[i].sequence->mark_fault(view.start + row);
    }
    if (HiddenStates* hidden = step[i].hidden) {
      const Rows kept = hidden->of_logit_rows ? hidden_rows_.slice(first_wanted, step[i].logit_rows)
                                              : hidden_rows_.slice(view.first_row, view.rows);
      hidden->values.resize(kept.count * kept.width);
      backend_.download_rows(kept, hidden->values.data());
    }
    first_wanted += step[i].logit_rows;
  }
}

void Runner::download_logits(Rows row, std::vector<float>& logits) {
  backend_.download_rows(row, logits.data());
  // A shortlist's parts move apart to their own places, the last one first.
  auto packed_end = logits.begin() + row.width;
  auto gap_end = logits.end();
  for (auto part = head_parts_.rbegin(); part != head_parts_.rend(); ++part) {
    const auto& [linear, first] = *part;
    const auto place = logits.begin() + first;
    const auto packed = packed_end - linear.matrix.outputs;
    if (packed != place) std::copy_backward(packed, packed_end, place + linear.matrix.outputs);
    std::fill(place + linear.matrix.outputs, gap_end, -kInfinity);
    packed_end = packed;
    gap_end = place;
  }
  std::fill(logits.begin(), gap_end, -kInfinity);
}

void Runner::deliver(std::span<const Span> step, size_t first_wanted, Rows logits,
                     LogitsCallback on_logits, ThreadPool* pool) {
  if (logits.count == 0) return;
  const std::span<const size_t> spans =
      std::span(wanted_.in_spans).subspan(first_wanted, logits.count);
  const size_t shares =
      pool == nullptr ? 1 : std::min({pool->threads(), logits.count, spans.back() - spans[0] + 1});
  while (host_logits_.size() < shares) host_logits_.emplace_back(model_.vocabulary);
  const auto deliver_share = [&](size_t share, size_t /*thread*/) {
    for (size_t i = 0; i < logits.count; ++i) {
      if (spans[i] % shares != share) continue;
      download_logits(logits.slice(i, 1), host_logits_[share]);
      const Position position = {wanted_.positions[first_wanted + i]};
      const std::optional<Position> fault = step[spans[i]].sequence->fault();
      const bool is_finite =
          (!fault || position < *fault) && host_verdicts_[tokens_.size() + i] != 0;
      on_logits({spans[i], position, host_logits_[share], is_finite});
    }
  };
  if (shares == 1) return deliver_share(0, 0);
  pool->run(shares, deliver_share);
}

size_t Runner::most_activation_bytes(const Model& model, size_t max_rows) {
  size_t bytes = model.head != nullptr ? RowBuffer::bytes_for(kHeadRows, model.vocabulary) : 0;
  for (const size_t width : {model.residual_width(), model.width, model.width, model.rotary_width(),
                             model.scratch_width()})
    bytes += RowBuffer::bytes_for(max_rows, width);
  return bytes;
}

void Runner::poison_scratch() {
  for (const RowBuffer* buffer : {&residual_, &embeddings_, &branch_, &rotations_, &scratch_,
                                  &features_, &image_rows_, &hidden_, &logits_, &verdicts_}) {
    buffer->poison(backend_);
  }
  backend_.poison_scratch();
  pipeline_.poison_scratch();
}

}  // namespace lockstep
