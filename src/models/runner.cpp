#include "models/runner.h"

#include <algorithm>

#include "base/error.h"
#include "base/float_mode.h"

namespace lockstep {
namespace {

size_t widest_scratch(const Model& model) {
  size_t width = 0;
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
      residual_(max_rows, model.width),
      embeddings_(model.keeps_embeddings ? max_rows : 0, model.width),
      branch_(max_rows, model.width),
      rotations_(max_rows, model.rotary_width()),
      scratch_(max_rows, widest_scratch(model)),
      logits_(kHeadRows, model.vocabulary),
      visible_(max_rows) {}

void Runner::forward(std::span<const Span> step, FunctionRef<void(const LogitsRow&)> on_logits) {
  const StandardFloatMode float_mode;
  lay_out(step);
  const Rows hidden = run_layers(step);
  for (const Span& span : step) span.sequence->finish_span(span.tokens.size());
  run_head(step, hidden, on_logits);
}

void Runner::lay_out(std::span<const Span> step) {
  size_t page_count = 0;
  for (const Span& span : step) {
    require_known_tokens(model_, span.tokens);
    LOCKSTEP_CHECK(span.logit_rows <= span.tokens.size());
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
         .recurrent = reinterpret_cast<float*>(live.recurrent.get())});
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

// Returns the final residual of the rows that want logits.
Rows Runner::run_layers(std::span<const Span> step) {
  const size_t count = tokens_.size();
  Rows residual = residual_.first(count);
  const StepRows rows = {.backend = backend_,
                         .spans = spans_,
                         .positions = positions_,
                         .visible = {visible_.data(), count},
                         .rotations = rotations_.first(count),
                         .embeddings = embeddings_.first(count),
                         .branch = branch_.first(count),
                         .scratch = scratch_.first(count)};
  backend_.look_up(model_.token_embedding, tokens_, residual, false);
  if (model_.embedding_scale != 1) backend_.scale(residual, model_.embedding_scale, residual);
  if (model_.keeps_embeddings) backend_.scale(residual, 1, rows.embeddings);
  if (model_.position_embedding) {
    backend_.look_up(*model_.position_embedding, positions_, residual, true);
  }
  Columns rotations(rows.rotations);
  for (const Rotary& rotary : model_.rotaries) {
    backend_.fill_rotations({rotary.frequencies, rotary.gain}, positions_,
                            rotations.take(2 * rotary.frequencies.size()));
  }

  size_t mixing = model_.layers.size();
  while (mixing > 0 && model_.layers[mixing - 1]->is_row_wise()) --mixing;
  for (size_t i = 0; i < mixing; ++i) model_.layers[i]->run(rows, residual);
  mark_faults(step, residual);
  residual = Backend::gather(residual, wanted_rows_);
  for (size_t i = mixing; i < model_.layers.size(); ++i) model_.layers[i]->run(rows, residual);
  return residual;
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
    backend_.project(hidden.slice(first, logits.count), &model_.final_norm,
                     {{model_.head, logits, false, model_.logit_scale}}, Operation::kHead);
    if (model_.logit_cap) backend_.soft_cap(logits, *model_.logit_cap);
    for (size_t i = 0; i < logits.count; ++i) {
      const std::span<const float> values(logits[i], logits.width);
      const size_t span = wanted_spans_[first + i];
      const Position position = {positions_[wanted_rows_[first + i]]};
      const std::optional<Position> fault = step[span].sequence->fault();
      on_logits(
          {span, position, values, (!fault || position < *fault) && backend_.all_finite(values)});
    }
  }
}

void Runner::poison_scratch() {
  for (const RowBuffer* buffer :
       {&residual_, &embeddings_, &branch_, &rotations_, &scratch_, &logits_}) {
    buffer->memory().poison();
  }
  backend_.poison_scratch();
}

}  // namespace lockstep
