#include "models/runner.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/float_mode.h"

namespace lockstep {
namespace {

size_t widest_scratch(const Model& model) {
  size_t width = model.final_mixer ? model.final_mixer->scratch_width() : 0;
  for (const auto& layer : model.layers) width = std::max(width, layer->scratch_width());
  return width;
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

Runner::Runner(const Model& model, const KernelTable& kernels, ThreadPool& pool, size_t max_rows)
    : model_(model),
      max_rows_(max_rows),
      backend_(kernels, pool, max_rows, model.weights->widest_input(), model.options.activations),
      residual_(max_rows, model.residual_width()),
      embeddings_(model.keeps_embeddings ? max_rows : 0, model.width),
      branch_(max_rows, model.width),
      rotations_(max_rows, model.rotary_width()),
      scratch_(max_rows, widest_scratch(model)),
      logits_(kHeadRows, model.vocabulary),
      features_(max_rows, model.feature_width),
      visible_(max_rows) {}

void Runner::forward(std::span<const Span> step, FunctionRef<void(const LogitsRow&)> on_logits) {
  const StandardFloatMode float_mode;
  lay_out(step);
  backend_.forget_drafts();
  const StepRows rows = embed(step);
  Rows hidden;
  if (!step.empty() && step[0].is_context) {
    for (const auto& layer : model_.layers) layer->absorb(rows, residual_.first(tokens_.size()));
  } else {
    hidden = run_layers(step, rows);
  }
  for (const Span& span : step) span.sequence->finish_span(span.tokens.size() - span.draft_rows);
  run_head(step, hidden, on_logits);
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
  if (!spans_.empty()) backend_.replay_drafts(spans_);
  for (size_t i = 0; i < step.size(); ++i) {
    if (step[i].draft_rows > 0) step[i].sequence->settle_drafts(accepted[i]);
  }
}

void Runner::tap(std::vector<size_t> blocks) {
  LOCKSTEP_CHECK(blocks.empty() || model_.layers.size() % model_.blocks == 0 ||
                 blocks == std::vector{model_.blocks - 1});
  taps_ = std::move(blocks);
  tapped_ = RowBuffer(max_rows_, taps_.size() * model_.residual_width());
}

void Runner::shorten_head(std::span<const size_t> panels) {
  const Linear& head = *model_.head;
  head_parts_.clear();
  if (panels.empty() || head.matrix.data == nullptr) return;
  for (size_t i = 0; i < panels.size(); ++i) {
    const size_t first = panels[i] * kPanelRows;
    if (i == 0 || panels[i] != panels[i - 1] + 1) {
      Linear& part = head_parts_.emplace_back(HeadPart{head, first}).linear;
      part.matrix.data = head.matrix.panel(panels[i]);
      part.matrix.outputs = 0;
      if (head.bias != nullptr) part.bias += first;
    }
    head_parts_.back().linear.matrix.outputs += std::min(kPanelRows, head.matrix.outputs - first);
  }
}

void Runner::lay_out(std::span<const Span> step) {
  size_t page_count = 0;
  for (const Span& span : step) {
    require_known_tokens(model_, span.tokens);
    LOCKSTEP_CHECK(span.logit_rows <= span.tokens.size() && span.draft_rows <= span.logit_rows);
    LOCKSTEP_CHECK(span.is_context == step[0].is_context);
    LOCKSTEP_CHECK(span.start.index + span.tokens.size() <=
                   (model_.position_embedding ? model_.context_tokens : kMaxContextTokens));
    LOCKSTEP_CHECK(std::none_of(
        step.data(), &span, [&](const Span& other) { return other.sequence == span.sequence; }));
    span.sequence->begin_span(span.start, span.tokens.size());
    page_count += span.sequence->pages().size() + span.sequence->live().window_pages.size();
  }

  for (auto* list : {&tokens_, &positions_, &wanted_rows_, &wanted_spans_}) list->clear();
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
         .draft_rows = span.draft_rows});
    for (size_t i = 0; i < span.tokens.size(); ++i) {
      if (i + span.logit_rows >= span.tokens.size()) {
        wanted_rows_.push_back(tokens_.size());
        wanted_spans_.push_back(spans_.size() - 1);
      }
      tokens_.push_back(index_of(span.tokens[i]));
      positions_.push_back(span.start.index + i);
    }
  }
  LOCKSTEP_CHECK(tokens_.size() <= max_rows_);
}

StepRows Runner::embed(std::span<const Span> step) {
  const size_t count = tokens_.size();
  const Rows residual = residual_.first(count).columns(0, model_.width);
  const StepRows rows = {.backend = backend_,
                         .spans = spans_,
                         .tokens = tokens_,
                         .positions = positions_,
                         .visible = {visible_.data(), count},
                         .rotations = rotations_.first(count),
                         .embeddings = embeddings_.first(count),
                         .features = features_.first(count),
                         .branch = branch_.first(count),
                         .scratch = scratch_.first(count)};
  backend_.look_up(model_.token_embedding, tokens_, residual, false);
  if (model_.embedding_scale != 1) backend_.scale(residual, model_.embedding_scale, residual);
  if (model_.keeps_embeddings) backend_.scale(residual, 1, rows.embeddings);
  if (model_.position_embedding) {
    backend_.look_up(*model_.position_embedding, positions_, residual, true);
  }
  if (model_.final_mixer) backend_.repeat(residual, residual_.first(count));
  Columns rotations(rows.rotations);
  for (const Rotary& rotary : model_.rotaries) {
    backend_.fill_rotations({rotary.frequencies, rotary.gain, rotary.lag}, positions_,
                            rotations.take(2 * rotary.frequencies.size()));
  }
  for (size_t i = 0; i < step.size(); ++i) {
    for (size_t row = 0; step[i].features != nullptr && row < spans_[i].rows; ++row) {
      std::copy_n(step[i].features + row * model_.feature_width, model_.feature_width,
                  rows.features[spans_[i].first_row + row]);
    }
  }
  return rows;
}

// Returns the final residual of the rows that want logits.
Rows Runner::run_layers(std::span<const Span> step, const StepRows& rows) {
  const size_t layers = model_.layers.size();
  size_t mixing = layers;
  while (mixing > 0 && model_.layers[mixing - 1]->is_row_wise()) --mixing;
  size_t for_all_rows = mixing;
  for (const size_t block : taps_)
    for_all_rows = std::max(for_all_rows, (block + 1) * layers / model_.blocks);

  Rows residual = residual_.first(tokens_.size());
  for (size_t done = 0;; ++done) {
    if (done == mixing) mark_faults(step, residual);
    keep_taps(done, residual);
    if (done == for_all_rows) residual = Backend::gather(residual, wanted_rows_);
    if (done == layers) break;
    model_.layers[done]->run(rows, residual);
  }
  const Rows hidden = residual.columns(0, model_.width);
  if (model_.final_mixer) model_.final_mixer->mix(backend_, residual, rows.scratch, hidden, {});
  return hidden;
}

void Runner::keep_taps(size_t layers_done, Rows residual) {
  for (size_t i = 0; i < taps_.size(); ++i) {
    if ((taps_[i] + 1) * model_.layers.size() != layers_done * model_.blocks) continue;
    const Rows kept = tapped().columns(i * residual.width, residual.width);
    if (taps_[i] + 1 < model_.blocks || model_.final_mixer) {
      backend_.scale(residual, 1, kept);
    } else {
      backend_.normalise(residual, model_.final_norm, model_.width, Backend::GroupWeights::kOwn,
                         kept);
    }
  }
}

// Keys and values are stored finite, so later rows would not show what went wrong in these.
void Runner::mark_faults(std::span<const Span> step, Rows residual) {
  size_t row = 0;
  for (const Span& span : step) {
    for (size_t i = 0; i < span.tokens.size(); ++i) {
      if (!backend_.all_finite({residual[row++], residual.width}))
        span.sequence->mark_fault(span.start + i);
    }
  }
}

void Runner::run_head(std::span<const Span> step, Rows hidden,
                      FunctionRef<void(const LogitsRow&)> on_logits) {
  for (size_t first = 0; first < hidden.count; first += kHeadRows) {
    const Rows logits = logits_.first(std::min(kHeadRows, hidden.count - first));
    std::vector<Projection> parts;
    parts.reserve(head_parts_.size());
    for (const auto& [linear, output] : head_parts_)
      parts.push_back(
          {&linear, logits.columns(output, linear.matrix.outputs), false, model_.logit_scale});
    for (size_t i = 0; !parts.empty() && i < logits.count; ++i)
      std::fill_n(logits[i], logits.width, -std::numeric_limits<float>::infinity());
    if (parts.empty()) parts.push_back({model_.head, logits, false, model_.logit_scale});
    backend_.project(hidden.slice(first, logits.count), &model_.final_norm, parts,
                     Operation::kHead);
    for (const Projection& part : parts) {
      if (model_.logit_cap) backend_.soft_cap(part.output, *model_.logit_cap);
    }
    for (size_t i = 0; i < logits.count; ++i) {
      const size_t span = wanted_spans_[first + i];
      const Position position = {positions_[wanted_rows_[first + i]]};
      const std::optional<Position> fault = step[span].sequence->fault();
      bool is_finite = !fault || position < *fault;
      for (const Projection& part : parts)
        is_finite &= backend_.all_finite({part.output[i], part.output.width});
      on_logits({span, position, {logits[i], logits.width}, is_finite});
    }
  }
}

size_t Runner::most_scratch_bytes(const Model& model, size_t max_rows, size_t threads) {
  size_t floats = kHeadRows * Rows::stride_for(model.vocabulary);
  for (const size_t width : {model.residual_width(), model.width, model.width, model.rotary_width(),
                             widest_scratch(model)})
    floats += max_rows * Rows::stride_for(width);
  return floats * sizeof(float) +
         Backend::most_scratch_bytes(max_rows, model.weights->widest_input(), threads);
}

void Runner::poison_scratch() {
  for (const RowBuffer* buffer : {&residual_, &embeddings_, &branch_, &rotations_, &scratch_,
                                  &logits_, &features_, &tapped_}) {
    buffer->memory().poison();
  }
  backend_.poison_scratch();
}

}  // namespace lockstep
