// What all back ends share: moving rows, and counting the work of an operation for a profile.
#include "backend/backend.h"

#include "base/stopwatch.h"

namespace lockstep {
namespace {

Work work_of(const Linear* linear, size_t tokens) {
  if (linear == nullptr || tokens == 0) return {};
  const Matrix& matrix = linear->matrix;
  Work work = {.bytes = static_cast<double>(matrix.bytes())};
  (matrix.takes_int8 ? work.int8_multiply_adds : work.float_multiply_adds) =
      static_cast<double>(tokens * matrix.outputs * matrix.inputs);
  return work;
}

Work work_of(const Expert& expert, size_t tokens) {
  Work work;
  for (const Linear* part : {expert.hidden.gate, expert.hidden.up, expert.down})
    work += work_of(part, tokens);
  return work;
}

Work float_work(size_t bytes, size_t multiply_adds) {
  return {static_cast<double>(bytes), 0, static_cast<double>(multiply_adds)};
}

// Gives an operation's stage in a profile, and its work.
struct WorkCounter {
  using Count = std::pair<Stage, Work>;

  Count operator()(const auto& /*row operation*/) const { return {Stage::kRows, {}}; }

  Count operator()(const op::Project& op) const {
    Work work;
    for (const Projection& part : op.projections) work += work_of(part.linear, op.input.count);
    return {op.stage, work};
  }

  Count operator()(const op::ProjectHeads& op) const {
    Work work;
    for (const Linear* head : op.heads) work += work_of(head, op.input.count);
    return {Stage::kProjections, work};
  }

  Count operator()(const op::FeedForward& op) const {
    return {Stage::kMlp, work_of({op.hidden, op.down.linear}, op.input.count)};
  }

  Count operator()(const op::MixExperts& op) const {
    const Rows ids = op.choices.columns(0, op.choices.width / 2);
    std::vector<float> chosen(ids.count * ids.width);
    backend.download_rows(ids, chosen.data());
    std::vector<size_t> tokens(op.experts.size());
    for (const float id : chosen) ++tokens[static_cast<size_t>(id)];
    Work work;
    for (size_t i = 0; i < tokens.size(); ++i) work += work_of(op.experts[i], tokens[i]);
    return {Stage::kMlp, work};
  }

  Count operator()(const op::Convolve& op) const {
    const size_t weights = op.convolution.taps * op.input.width;
    return {Stage::kRecurrence,
            float_work((1 + op.spans.size()) * weights * sizeof(float), op.input.count * weights)};
  }

  Count operator()(const op::Recur& op) const {
    const size_t floats = op.recurrence.state_floats();
    const size_t steps = op.recurrence.by_delta_rule ? 4 : 3;
    return {Stage::kRecurrence,
            float_work(op.spans.size() * floats * sizeof(float), op.values.count * floats * steps)};
  }

  Count operator()(const op::Attend& op) const {
    const KeyIndex* index = op.index;
    const size_t most = index != nullptr ? index->dense_end().index : SIZE_MAX / kMaxChunkTokens;
    const size_t key_bytes = op.placement.bytes() / op.placement.page_tokens;
    size_t bytes = 0;
    size_t products = 0;
    for (const SpanView& span : op.queries.width > 0 ? op.spans : std::span<const SpanView>()) {
      const auto rows = op.visible.subspan(span.first_row, span.rows);
      if (rows.empty()) continue;
      bytes += std::min(rows.back().end - rows.front().begin, most * rows.size()) * key_bytes;
      for (const KeyRange& keys : rows)
        products += 2 * std::min(keys.end - keys.begin, most) * op.queries.width;
      if (index == nullptr || rows.back().end <= most) continue;
      const size_t blocks = rows.back().end / index->placement.block_tokens;
      bytes += blocks / kIndexLanes * index->placement.tile_bytes();
      products += blocks * rows.size() * index->queries.width;
    }
    Work work = float_work(bytes, products);
    if (op.placement.layout.type == KvType::kInt8)
      std::swap(work.int8_multiply_adds, work.float_multiply_adds);
    return {Stage::kAttention, work};
  }

  Backend& backend;
};

}  // namespace

void Backend::run(const Operation& operation) {
  if (profile_ == nullptr) return compute(operation);
  const Stopwatch stopwatch;
  compute(operation);
  finish();
  const double seconds = stopwatch.seconds();
  const auto [stage, work] = std::visit(WorkCounter{*this}, operation);
  Cost& cost = (*profile_)[static_cast<size_t>(stage)];
  cost.seconds += seconds;
  cost.work += work;
}

void Backend::upload_rows(const float* from_host, Rows to) {
  for (size_t row = 0; row < to.count; ++row)
    upload(from_host + row * to.width, to[row], to.width * sizeof(float));
}

// A download waits for the back end, so many rows come in one, gaps and all.
void Backend::download_rows(Rows from, float* to_host) {
  if (from.count == 0) return;
  const size_t floats = (from.count - 1) * from.stride + from.width;
  if (floats == from.count * from.width)
    return download(from.data, to_host, floats * sizeof(float));
  std::vector<float> with_gaps(floats);
  download(from.data, with_gaps.data(), floats * sizeof(float));
  for (size_t row = 0; row < from.count; ++row)
    std::copy_n(&with_gaps[row * from.stride], from.width, to_host + row * from.width);
}

}  // namespace lockstep
