// Spreads matmuls over threads, a panel and a few dozen tokens at a time.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "backend/cpu/kernel_table.h"
#include "backend/cpu/panels.h"
#include "backend/operations.h"
#include "base/memory.h"
#include "base/thread_pool.h"

namespace lockstep {

struct alignas(64) TileSums {
  float values[kTileTokens * kPanelRows];
};

// Group b of n has the panels b, b + n, b + 2n and so on, so the next group continues each of its
// streams. Calls `work(sums, token, first output, outputs)` for each panel and token of a tile.
template <class Tile, class Work>
void for_each_run(const Matrix& matrix, size_t groups, const Tile& tile, float* sums,
                  const Work& work) {
  for (size_t first = tile.group * kPanelRows + tile.first_row; first < matrix.outputs;
       first += groups * kPanelRows) {
    for (size_t t = 0; t < tile.tokens; ++t, sums += kPanelRows) {
      work(sums + tile.first_row, tile.first_token + t, first,
           std::min(tile.rows, matrix.outputs - first));
    }
  }
}

class MatmulDriver {
 public:
  // Reserves scratch memory for up to `max_rows` rows, into matrices of up to `max_inputs` inputs.
  MatmulDriver(const KernelTable& kernels, ThreadPool& pool, size_t max_rows, size_t max_inputs);

  void project(Rows input, const Norm* norm, std::span<const Projection> projections);
  void project_heads(const op::ProjectHeads& op);
  void feed_forward(Rows input, const Norm* norm, const HiddenLayer& layer, const Projection& down);
  void mix_experts(const op::MixExperts& op);
  void look_up(const op::LookUp& op);

  static size_t scratch_bytes(size_t max_rows, size_t max_inputs, size_t threads);
  void poison_scratch();

 private:
  // What some matrices need of their common input.
  struct Needs {
    bool floats = false;
    bool blocks = false;
    bool reads_files = false;
    const uint32_t* order = nullptr;
    size_t strip_tokens = kTileTokens;  // up to which all of them can be read a strip at a time
  };

  // Room for one Operand, in either form.
  struct OperandSpace {
    OperandSpace(size_t rows, size_t width);
    [[nodiscard]] Operand view(size_t rows, size_t width, const Needs& needs) const;

    Memory floats;
    Memory blocks;
  };

  // One task: a few tokens times one group of panels, which are read in turn.
  struct Tile {
    size_t group;
    size_t first_token;
    size_t tokens;
    size_t thread;
    size_t first_row = 0;  // within the panel, where its strips are tasks of their own
    size_t rows = kPanelRows;
  };

  // A token that was routed to an expert.
  struct Assignment {
    size_t token;
    float weight;
  };
  // One expert's consecutive assignments within a batch.
  struct ExpertRun {
    const Expert* expert;
    size_t first;
    size_t assignments;
  };
  // As many assignments, in the order of their experts, as stay in the L2 cache together.
  struct ExpertBatch {
    Needs needs;
    Needs down_needs;
    std::span<const Assignment> assignments;
    std::vector<ExpertRun> runs;
  };
  // Many threads each take only some of a batch's experts, and need more of them to stay busy.
  static size_t batch_assignments(size_t threads) {
    return 4 * kTileTokens * std::clamp<size_t>(threads / 8, 1, 8);
  }

  [[nodiscard]] float* spare_rows(size_t thread) const {
    return thread_rows_.data<float>() + 2 * thread * Rows::stride_for(max_inputs_);
  }
  [[nodiscard]] Needs needs_of(const Linear& linear, Needs others) const;
  Operand prepare(Rows input, const Norm* norm, const Needs& needs, const OperandSpace& space);
  [[nodiscard]] size_t streams_for(const Needs& needs, size_t tokens, size_t panels) const;
  void for_each_tile(const Needs& needs, size_t tokens, size_t inputs, size_t groups,
                     size_t least_rows, FunctionRef<void(const Tile&)> work);
  size_t multiply(const Linear& linear, size_t groups, const Operand& operand, const Tile& tile,
                  float* sums);
  void multiply_all(const Operand& operand, const Needs& needs, size_t tokens,
                    std::span<const Projection> projections);
  void fill_hidden(const HiddenLayer& layer, size_t groups, const Operand& operand,
                   const Operand& up_operand, const Tile& tile, const Operand& hidden);
  Operand sort_inputs(const ExpertBatch& batch, const Operand& input, size_t width);
  void run_batch(const ExpertBatch& batch, const Operand& input, size_t width, Rows output);
  void add_by_panel(const ExpertBatch& batch, const Operand& hidden, size_t groups, Rows output);
  void add_by_expert(const ExpertBatch& batch, const Operand& hidden, size_t groups, Rows output);
  void weigh_outputs(
      const ExpertBatch& batch, const ExpertRun& run, const Operand& hidden, size_t groups,
      Tile tile,
      FunctionRef<void(const float*, size_t assignment, size_t first, size_t count)> use);

  KernelTable kernels_;
  ThreadPool& pool_;
  size_t max_rows_;
  size_t max_inputs_;
  OperandSpace input_;
  OperandSpace reordered_input_;  // for an `up` whose order is not its gate's
  OperandSpace hidden_;
  OperandSpace grouped_;  // a batch of experts' inputs
  OperandSpace grouped_hidden_;
  Memory thread_rows_;  // two rows for each thread
  std::vector<PanelReader> readers_;
  std::vector<Assignment> assignments_;  // by expert
  std::vector<size_t> ends_;             // of each expert's assignments
};

}  // namespace lockstep
