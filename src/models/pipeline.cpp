#include "models/pipeline.h"

#include <algorithm>
#include <utility>

#include "models/rotations.h"
#include "models/spreading.h"

namespace lockstep {

Pipeline::DeviceStage::DeviceStage(const Model& model, size_t index, size_t max_rows)
    : replica(model.on(index)),
      device(index),
      end_layer(model.block_ends[blocks_on(model, index).end - 1]),
      tape(replica.backend()),
      residual(replica.backend(), max_rows, model.residual_width()),
      embeddings(replica.backend(), model.keeps_embeddings ? max_rows : 0, model.width),
      branch(replica.backend(), max_rows, model.width),
      rotations(replica.backend(), max_rows, model.rotary_width()),
      scratch(replica.backend(), max_rows, model.scratch_width()) {
  replica.backend().reserve(max_rows, model.weights->widest_input());
}

void Pipeline::DeviceStage::translate(std::span<const SpanView> given, const StatePools& pools) {
  spans.assign(given.begin(), given.end());
  size_t page_count = 0;
  for (const SpanView& span : spans)
    page_count += span.full.pages.size() + span.windowed.pages.size();
  pages.resize(page_count);
  std::byte** next = pages.data();
  const auto translate_pages = [&](PageView& view, const PagePool& pool) {
    for (std::byte* page : view.pages) *next++ = pool.address_on(device, page);
    view.pages = {next - view.pages.size(), next};
  };
  for (SpanView& span : spans) {
    translate_pages(span.full, pools.pages);
    translate_pages(span.windowed, pools.window_pages);
    if (span.recurrent == nullptr) continue;
    span.recurrent = reinterpret_cast<float*>(
        pools.recurrent.address_on(device, reinterpret_cast<std::byte*>(span.recurrent)));
  }
}

Pipeline::Pipeline(const Model& model, size_t max_rows) : model_(model) {
  for (size_t device = 1; device < model.devices(); ++device) {
    const BlockRange blocks = blocks_on(model, device);
    if (blocks.first < blocks.end) stages_.emplace_back(model, device, max_rows);
  }
}

// Rows of one width have the same stride on every device, so they move in one piece.
void Pipeline::download(Backend& backend, Rows rows) {
  carried_.resize(rows.count * rows.stride);
  backend.download(rows.data, carried_.data(), carried_.size() * sizeof(float));
}

void Pipeline::upload(Backend& backend, Rows rows) const {
  backend.upload(carried_.data(), rows.data, carried_.size() * sizeof(float));
}

void Pipeline::begin(std::span<const Span> step, const StepRows& rows, Rows residual) {
  if (stages_.empty()) return;
  step_ = &rows;
  first_residual_ = residual;
  holder_ = nullptr;
  if (model_.keeps_embeddings) download(rows.backend, rows.embeddings);
  for (DeviceStage& stage : stages_) {
    if (model_.keeps_embeddings)
      upload(stage.replica.backend(), stage.embeddings.first(residual.count));
    fill_rotations(stage.replica, step, stage.rotations.first(residual.count));
    stage.tape.clear();
    stage.translate(rows.spans, step[0].sequence->pools());
  }
}

void Pipeline::move_residual_to(DeviceStage* stage) {
  if (stage == holder_) return;
  const auto place_in = [&](const DeviceStage* each) {
    return each == nullptr
               ? std::pair(&model_.backend(), first_residual_)
               : std::pair(&each->replica.backend(), each->residual.first(first_residual_.count));
  };
  const auto [source, from] = place_in(std::exchange(holder_, stage));
  const auto [target, to] = place_in(stage);
  download(*source, from);
  upload(*target, to);
}

void Pipeline::run(size_t layer) {
  DeviceStage& stage = *std::ranges::upper_bound(stages_, layer, {}, &DeviceStage::end_layer);
  move_residual_to(&stage);
  const size_t count = first_residual_.count;
  const StepRows rows = {.backend = stage.replica.backend(),
                         .tape = stage.tape,
                         .spans = stage.spans,
                         .tokens = step_->tokens,
                         .positions = step_->positions,
                         .visible = step_->visible,
                         .rotations = stage.rotations.first(count),
                         .embeddings = stage.embeddings.first(count),
                         .branch = stage.branch.first(count),
                         .scratch = stage.scratch.first(count)};
  stage.replica.layers[layer]->run(rows, stage.residual.first(count));
}

void Pipeline::replay(std::span<const SpanView> accepted, const StatePools& pools) {
  for (DeviceStage& stage : stages_) {
    stage.translate(accepted, pools);
    stage.tape.replay(stage.spans);
  }
}

void Pipeline::poison_scratch() {
  for (const DeviceStage& stage : stages_) {
    Backend& backend = stage.replica.backend();
    for (const RowBuffer* buffer :
         {&stage.residual, &stage.embeddings, &stage.branch, &stage.rotations, &stage.scratch})
      buffer->poison(backend);
    backend.poison_scratch();
  }
}

}  // namespace lockstep
