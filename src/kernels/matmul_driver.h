// Spreads matmuls over threads, a panel and a few dozen tokens at a time.
#pragma once

#include <span>
#include <vector>

#include "base/memory.h"
#include "base/thread_pool.h"
#include "kernels/kernel_table.h"
#include "kernels/operations.h"
#include "kernels/panel_reader.h"

namespace lockstep {

class MatmulDriver {
 public:
  // Reserves scratch memory for up to `max_rows` rows, into matrices of up to `max_inputs` inputs.
  MatmulDriver(const KernelTable& kernels, ThreadPool& pool, size_t max_rows, size_t max_inputs,
               Activations activations);

  // As in Backend.
  void project(Rows input, const Norm* norm, std::span<const Projection> projections);
  void feed_forward(Rows input, const Norm* norm, const HiddenLayer& layer, const Projection& down);

  // The exact values of one output's weights.
  void read_row(const Matrix& matrix, size_t output, float* values, size_t thread);

  [[nodiscard]] bool takes_blocks(const Matrix& matrix) const {
    return lockstep::takes_blocks(matrix.type, activations_);
  }
  void poison_scratch();

 private:
  // What some matrices need of their common input.
  struct Needs {
    bool floats = false;
    bool blocks = false;
    bool reads_files = false;
    const uint32_t* order = nullptr;
  };

  // Room for one Operand, in either form.
  struct OperandSpace {
    OperandSpace(size_t rows, size_t width);
    [[nodiscard]] Operand view(size_t rows, size_t width, const Needs& needs) const;

    Memory floats;
    Memory blocks;
  };

  // A few tokens' share of one bunch of panels.
  struct Tile {
    size_t bunch;
    size_t first_token;
    size_t tokens;
    size_t thread;
  };

  [[nodiscard]] Needs needs_of(const Linear& linear, Needs others) const;
  Operand prepare(Rows input, const Norm* norm, const Needs& needs, const OperandSpace& space);
  [[nodiscard]] size_t streams_for(const Needs& needs, size_t tokens, size_t panels) const;
  void for_each_tile(const Needs& needs, size_t tokens, size_t inputs, size_t bunches,
                     FunctionRef<void(const Tile&)> work);
  size_t multiply(const Linear& linear, size_t bunches, const Operand& operand, const Tile& tile,
                  float* sums);
  void multiply_all(const Operand& operand, const Needs& needs, size_t tokens,
                    std::span<const Projection> projections);

  KernelTable kernels_;
  ThreadPool& pool_;
  size_t max_rows_;
  size_t max_inputs_;
  Activations activations_;
  OperandSpace input_;
  OperandSpace reordered_input_;  // for an `up` whose order is not its gate's
  OperandSpace hidden_;
  Memory thread_rows_;  // two rows for each thread
  std::vector<PanelReader> readers_;
};

}  // namespace lockstep
