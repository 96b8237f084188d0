// The back end's matmuls.
#include "kernels/backend.h"

#include <algorithm>

#include "base/error.h"
#include "kernels/row_tasks.h"

namespace lockstep {
namespace {

// A tile's sums stay in the L1 cache, and a batch's activations in the L2 cache, while the panels
// stream past them.
constexpr size_t kTileTokens = 24;
constexpr size_t kBatchBytes = 256 << 10;

struct alignas(64) TileSums {
  float rows[kTileTokens][kPanelRows];
};

bool wants_blocks(const Linear* linear) {
  return linear != nullptr && is_quantised(linear->matrix.type);
}
bool wants_floats(const Linear* linear) { return linear != nullptr && !wants_blocks(linear); }

size_t panels_of(const Projection& projection) {
  return projection.linear != nullptr ? projection.linear->matrix.panels() : 0;
}

}  // namespace

Backend::OperandSpace::OperandSpace(size_t rows, size_t width)
    : floats(rows * Rows::stride_for(width) * sizeof(float)),
      blocks(rows * divide_up(width, kBlockValues) * sizeof(ActivationBlock)) {}

Operand Backend::OperandSpace::view(size_t width, bool as_floats, bool as_blocks) const {
  Operand operand;
  if (as_floats) {
    operand.floats = floats.data<float>();
    operand.float_stride = Rows::stride_for(width);
  }
  if (as_blocks) {
    operand.blocks = blocks.data<ActivationBlock>();
    operand.block_stride = divide_up(width, kBlockValues);
  }
  return operand;
}

Backend::Backend(const KernelTable& kernels, ThreadPool& pool, size_t max_rows, size_t max_inputs)
    : kernels_(kernels),
      pool_(pool),
      max_rows_(max_rows),
      max_inputs_(max_inputs),
      input_(max_rows, max_inputs),
      hidden_(max_rows, max_inputs),
      thread_rows_(pool.threads() * Rows::stride_for(max_inputs) * sizeof(float)),
      attention_(kernels, pool) {}

Operand Backend::prepare(Rows input, const Norm* norm, bool as_floats, bool as_blocks) {
  LOCKSTEP_CHECK(input.count <= max_rows_ && input.width <= max_inputs_);
  Operand operand = input_.view(input.width, as_floats, as_blocks);
  if (as_floats && norm == nullptr) {
    operand.floats = input.data;
    operand.float_stride = input.stride;
    if (!as_blocks) return operand;
  }
  for_each_row(pool_, input.count, [&](size_t row, size_t thread) {
    float* values = input[row];
    if (norm != nullptr) {
      values = as_floats ? operand.floats + row * operand.float_stride : thread_row(thread);
      apply_norm(kernels_, *norm, input[row], input.width, values);
    }
    if (as_blocks) {
      kernels_.quantise(values, input.width, operand.blocks + row * operand.block_stride);
    }
  });
  return operand;
}

void Backend::for_each_tile(const Operand& operand, size_t tokens, size_t panels,
                            FunctionRef<void(const Tile&)> work) {
  const size_t token_bytes =
      operand.float_stride * sizeof(float) + operand.block_stride * sizeof(ActivationBlock);
  const size_t tiles = divide_up(tokens, kTileTokens);
  const size_t batches = std::min(tiles, divide_up(tokens * token_bytes, kBatchBytes));
  pool_.run(batches * panels, [&](size_t task, size_t /*thread*/) {
    const size_t batch = task / panels;
    for (size_t tile = tiles * batch / batches; tile < tiles * (batch + 1) / batches; ++tile) {
      const size_t first = tile * kTileTokens;
      work({task % panels, first, std::min(kTileTokens, tokens - first)});
    }
  });
}

// Returns how many of the panel's outputs are real.
size_t Backend::multiply(const Linear& linear, const Operand& operand, const Tile& tile,
                         float* sums) const {
  const Matrix& matrix = linear.matrix;
  Operand part = operand;
  part.floats += tile.first_token * part.float_stride;
  part.blocks += tile.first_token * part.block_stride;
  kernels_.multiply[static_cast<size_t>(matrix.type)](matrix.panel(tile.panel), matrix.inputs, part,
                                                      tile.tokens, sums);
  const size_t first = tile.panel * kPanelRows;
  const size_t outputs = std::min(kPanelRows, matrix.outputs - first);
  for (size_t t = 0; linear.bias != nullptr && t < tile.tokens; ++t) {
    kernels_.add(sums + t * kPanelRows, linear.bias + first, outputs);
  }
  return outputs;
}

void Backend::multiply_all(const Operand& operand, size_t tokens,
                           std::initializer_list<Projection> projections) {
  size_t panels = 0;
  for (const Projection& projection : projections) panels += panels_of(projection);
  for_each_tile(operand, tokens, panels, [&](Tile tile) {
    const Projection* projection = projections.begin();
    for (; tile.panel >= panels_of(*projection); ++projection) {
      tile.panel -= panels_of(*projection);
    }
    TileSums sums;
    const size_t outputs = multiply(*projection->linear, operand, tile, sums.rows[0]);
    if (projection->scale != 1)
      kernels_.scale(sums.rows[0], projection->scale, tile.tokens * kPanelRows);
    for (size_t t = 0; t < tile.tokens; ++t) {
      float* output = projection->output[tile.first_token + t] + tile.panel * kPanelRows;
      if (projection->accumulates) {
        kernels_.add(output, sums.rows[t], outputs);
      } else {
        std::copy_n(sums.rows[t], outputs, output);
      }
    }
  });
}

void Backend::project(Rows input, const Norm* norm, std::initializer_list<Projection> projections) {
  bool as_floats = false;
  bool as_blocks = false;
  for (const auto& [linear, output, accumulates, scale] : projections) {
    if (linear == nullptr) continue;
    LOCKSTEP_CHECK(linear->matrix.inputs == input.width && linear->matrix.outputs == output.width);
    as_floats |= wants_floats(linear);
    as_blocks |= wants_blocks(linear);
  }
  multiply_all(prepare(input, norm, as_floats, as_blocks), input.count, projections);
}

// A panel holds whole activation blocks, so the hidden layer is quantised as it is made.
void Backend::feed_forward(Rows input, const Norm& norm, const HiddenLayer& layer,
                           const Projection& down) {
  const Matrix& gate = layer.gate->matrix;
  LOCKSTEP_CHECK(gate.outputs == down.linear->matrix.inputs);
  const Operand operand = prepare(input, &norm, wants_floats(layer.gate) || wants_floats(layer.up),
                                  wants_blocks(layer.gate) || wants_blocks(layer.up));
  const Operand hidden =
      hidden_.view(gate.outputs, wants_floats(down.linear), wants_blocks(down.linear));

  for_each_tile(operand, input.count, gate.panels(), [&](const Tile& tile) {
    const size_t count = tile.tokens * kPanelRows;
    TileSums gates;
    const size_t outputs = multiply(*layer.gate, operand, tile, gates.rows[0]);
    if (layer.limit != 0)
      kernels_.limit(gates.rows[0], -std::numeric_limits<float>::infinity(), layer.limit, count);
    activate(kernels_, layer.activation, gates.rows[0], count);
    if (layer.up != nullptr) {
      TileSums ups;
      multiply(*layer.up, operand, tile, ups.rows[0]);
      if (layer.limit != 0) kernels_.limit(ups.rows[0], -layer.limit, layer.limit, count);
      kernels_.multiply_by(gates.rows[0], ups.rows[0], count);
    }
    const size_t first = tile.panel * kPanelRows;
    for (size_t t = 0; t < tile.tokens; ++t) {
      const size_t token = tile.first_token + t;
      if (hidden.floats != nullptr) {
        std::copy_n(gates.rows[t], outputs, hidden.floats + token * hidden.float_stride + first);
      } else {
        kernels_.quantise(gates.rows[t], outputs,
                          hidden.blocks + token * hidden.block_stride + first / kBlockValues);
      }
    }
  });
  multiply_all(hidden, input.count, {down});
}

void Backend::poison_scratch() {
  for (const Memory* memory :
       {&input_.floats, &input_.blocks, &hidden_.floats, &hidden_.blocks, &thread_rows_}) {
    memory->poison();
  }
  attention_.poison_scratch();
}

}  // namespace lockstep
