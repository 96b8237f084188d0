// A mixture of experts. Tokens are grouped by expert, so each expert that is used is read once, and
// no other at all.
#include <numeric>

#include "backend/cpu/matmul_driver.h"
#include "backend/cpu/row_tasks.h"
#include "base/error.h"

namespace lockstep {
namespace {

// Cuts one expert's assignments into tiles of equal size.
template <class Run, class Tile, class Work>
void for_each_part(const Run& run, Tile tile, const Work& work) {
  const size_t tiles = divide_up(run.assignments, kTileTokens);
  for (size_t i = 0; i < tiles; ++i) {
    tile.first_token = run.first + run.assignments * i / tiles;
    tile.tokens = run.first + run.assignments * (i + 1) / tiles - tile.first_token;
    work(tile);
  }
}

}  // namespace

// A batch takes whole experts where it can, so that its activations stay in the L2 cache. Batches
// follow the experts' order, so each token's results are added by ascending id.
void MatmulDriver::mix_experts(const op::MixExperts& op) {
  const Rows input = op.input;
  const Rows choices = op.choices;
  const std::span<const Expert> experts = op.experts;
  if (input.count == 0) return;
  const size_t used = choices.width / 2;
  ends_.assign(experts.size() + 1, 0);
  for (size_t row = 0; row < input.count; ++row) {
    for (size_t i = 0; i < used; ++i) ++ends_[static_cast<size_t>(choices[row][i]) + 1];
  }
  std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
  assignments_.resize(input.count * used);
  for (size_t row = 0; row < input.count; ++row) {
    for (size_t i = 0; i < used; ++i)
      assignments_[ends_[static_cast<size_t>(choices[row][i])]++] = {row, choices[row][used + i]};
  }

  Needs needs;
  Needs down_needs;
  for (size_t i = 0; i < experts.size(); ++i) {
    if (ends_[i] == (i > 0 ? ends_[i - 1] : 0)) continue;
    const auto& [hidden, down] = experts[i];
    needs = needs_of(*hidden.gate, hidden.up != nullptr ? needs_of(*hidden.up, needs) : needs);
    down_needs = needs_of(*down, down_needs);
  }
  LOCKSTEP_CHECK(needs.order == nullptr && down_needs.order == nullptr);
  const Operand operand = prepare(input, nullptr, needs, input_);
  for_each_row(pool_, input.count,
               [&](size_t row, size_t) { std::fill_n(op.output[row], op.output.width, 0.0f); });

  ExpertBatch batch = {.needs = needs, .down_needs = down_needs};
  const size_t most = batch_assignments(pool_.threads());
  size_t begin = 0;  // of the batch's assignments
  size_t end = 0;
  const auto flush = [&] {
    batch.assignments = std::span(assignments_).subspan(begin, end - begin);
    run_batch(batch, operand, input.width, op.output);
    batch.runs.clear();
    begin = end;
  };
  for (size_t i = 0; i < experts.size(); ++i) {
    while (end < ends_[i]) {
      if (end > begin && ends_[i] - begin > most) flush();
      const size_t count = std::min(ends_[i] - end, most);
      batch.runs.push_back({&experts[i], end - begin, count});
      end += count;
    }
  }
  flush();
}

// Puts each assignment's input in the batch's order.
Operand MatmulDriver::sort_inputs(const ExpertBatch& batch, const Operand& input, size_t width) {
  const Operand grouped = grouped_.view(batch.assignments.size(), width, batch.needs);
  for_each_row(pool_, batch.assignments.size(), [&](size_t i, size_t /*thread*/) {
    const size_t token = batch.assignments[i].token;
    if (batch.needs.floats)
      std::copy_n(input.floats + token * input.float_stride, width,
                  grouped.floats + i * grouped.float_stride);
    for (size_t block = 0; batch.needs.blocks && block < divide_up(width, kBlockValues); ++block)
      grouped.blocks[block * grouped.block_stride + i] =
          input.blocks[block * input.block_stride + token];
  });
  return grouped;
}

void MatmulDriver::run_batch(const ExpertBatch& batch, const Operand& input, size_t width,
                             Rows output) {
  const Operand grouped = sort_inputs(batch, input, width);
  const Expert& first = *batch.runs[0].expert;
  const Operand hidden =
      grouped_hidden_.view(batch.assignments.size(), first.down->matrix.inputs, batch.down_needs);
  size_t most = 0;
  for (const ExpertRun& expert_run : batch.runs) most = std::max(most, expert_run.assignments);
  const size_t panels = first.hidden.gate->matrix.panels();
  const size_t groups =
      divide_up(panels, streams_for(batch.needs, most, panels * batch.runs.size()));
  pool_.run(batch.runs.size() * groups, [&](size_t task, size_t thread) {
    const ExpertRun& expert_run = batch.runs[task / groups];
    for_each_part(expert_run, Tile{.group = task % groups, .thread = thread},
                  [&](const Tile& tile) {
                    fill_hidden(expert_run.expert->hidden, groups, grouped, grouped, tile, hidden);
                  });
  });

  const size_t down_panels = first.down->matrix.panels();
  const size_t down_groups =
      divide_up(down_panels, streams_for(batch.down_needs, most, down_panels));
  if (down_groups >= 4 * pool_.threads() || output.width > max_inputs_) {
    add_by_panel(batch, hidden, down_groups, output);
  } else {
    add_by_expert(batch, hidden, down_groups, output);
  }
}

// Calls `use` with one expert's weighted outputs, for one group of its panels.
void MatmulDriver::weigh_outputs(
    const ExpertBatch& batch, const ExpertRun& run, const Operand& hidden, size_t groups, Tile tile,
    FunctionRef<void(const float*, size_t assignment, size_t first, size_t count)> use) {
  for_each_part(run, tile, [&](const Tile& part) {
    TileSums sums;
    multiply(*run.expert->down, groups, hidden, part, sums.values);
    for_each_run(run.expert->down->matrix, groups, part, sums.values,
                 [&](float* values, size_t assignment, size_t first, size_t count) {
                   kernels_.scale(values, batch.assignments[assignment].weight, count);
                   use(values, assignment, first, count);
                 });
  });
}

// One thread adds all the experts' results for its outputs.
void MatmulDriver::add_by_panel(const ExpertBatch& batch, const Operand& hidden, size_t groups,
                                Rows output) {
  pool_.run(groups, [&](size_t group, size_t thread) {
    for (const ExpertRun& run : batch.runs) {
      weigh_outputs(batch, run, hidden, groups, {.group = group, .thread = thread},
                    [&](const float* values, size_t i, size_t first, size_t count) {
                      kernels_.add(output[batch.assignments[i].token] + first, values, count);
                    });
    }
  });
}

// With more threads than panels can keep busy, the experts run side by side. Their results wait in
// the room of the batch's inputs, and a second job adds them in order.
void MatmulDriver::add_by_expert(const ExpertBatch& batch, const Operand& hidden, size_t groups,
                                 Rows output) {
  const Operand results = grouped_.view(batch.assignments.size(), output.width, {.floats = true});
  const auto result = [&](size_t i) { return results.floats + i * results.float_stride; };
  pool_.run(batch.runs.size() * groups, [&](size_t task, size_t thread) {
    weigh_outputs(batch, batch.runs[task / groups], hidden, groups,
                  {.group = task % groups, .thread = thread},
                  [&](const float* values, size_t i, size_t first, size_t count) {
                    std::copy_n(values, count, result(i) + first);
                  });
  });
  const size_t shares = std::min(output.count, 2 * pool_.threads());
  pool_.run(shares, [&](size_t share, size_t /*thread*/) {
    const size_t first = output.count * share / shares;
    const size_t end = output.count * (share + 1) / shares;
    for (size_t i = 0; i < batch.assignments.size(); ++i) {
      const size_t token = batch.assignments[i].token;
      if (token >= first && token < end) kernels_.add(output[token], result(i), output.width);
    }
  });
}

}  // namespace lockstep
