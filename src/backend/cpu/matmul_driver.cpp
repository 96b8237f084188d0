#include "backend/cpu/matmul_driver.h"

#include <algorithm>

#include "backend/cpu/row_tasks.h"
#include "base/error.h"
#include "numerics/weight_rows.h"

namespace lockstep {
namespace {

// A batch's activations stay in the L2 cache while the panels stream past them.
constexpr size_t kBatchBytes = 256 << 10;

size_t panels_of(const Projection& projection) {
  return projection.linear != nullptr ? projection.linear->matrix.panels() : 0;
}

// An odd stride keeps a token's blocks out of each other's cache sets.
size_t block_stride_for(size_t rows) { return rows | 1; }

}  // namespace

MatmulDriver::OperandSpace::OperandSpace(size_t rows, size_t width)
    : floats(rows * Rows::stride_for(width) * sizeof(float)),
      blocks(block_stride_for(rows) * divide_up(width, kBlockValues) * sizeof(ActivationBlock)) {}

Operand MatmulDriver::OperandSpace::view(size_t rows, size_t width, const Needs& needs) const {
  Operand operand;
  if (needs.floats) {
    operand.floats = floats.data<float>();
    operand.float_stride = Rows::stride_for(width);
  }
  if (needs.blocks) {
    operand.blocks = blocks.data<ActivationBlock>();
    operand.block_stride = block_stride_for(rows);
  }
  return operand;
}

MatmulDriver::MatmulDriver(const KernelTable& kernels, ThreadPool& pool, size_t max_rows,
                           size_t max_inputs)
    : kernels_(kernels),
      pool_(pool),
      max_rows_(max_rows),
      max_inputs_(max_inputs),
      input_(max_rows, max_inputs),
      reordered_input_(max_rows, max_inputs),
      hidden_(max_rows, max_inputs),
      grouped_(batch_assignments(pool.threads()), max_inputs),
      grouped_hidden_(batch_assignments(pool.threads()), max_inputs),
      thread_rows_(2 * pool.threads() * Rows::stride_for(max_inputs) * sizeof(float)),
      readers_(pool.threads()) {}

void MatmulDriver::look_up(const op::LookUp& op) {
  const size_t width = op.output.width;
  LOCKSTEP_CHECK(!op.accumulates || width <= max_inputs_);
  for_each_row(pool_, op.rows.size(), [&](size_t i, size_t thread) {
    const size_t row = op.rows[i];
    float* values = op.accumulates ? spare_rows(thread) : op.output[i];
    if (const Matrix* matrix = op.table.shared) {
      LOCKSTEP_CHECK(row < matrix->outputs);
      read_panel_row(*matrix, readers_[thread].panel(*matrix, row / kPanelRows), row % kPanelRows,
                     values);
    } else {
      decode_row(op.table.type, op.table.stored_row(row, width), {values, width});
    }
    if (op.accumulates) kernels_.add(op.output[i], values, width);
  });
}

MatmulDriver::Needs MatmulDriver::needs_of(const Linear& linear, Needs others) const {
  (linear.matrix.takes_int8 ? others.blocks : others.floats) = true;
  others.reads_files |= linear.matrix.data == nullptr;
  const bool has_strips = linear.matrix.takes_int8 && linear.matrix.data != nullptr;
  others.strip_tokens =
      std::min(others.strip_tokens,
               has_strips ? kernels_.strip_tokens[static_cast<size_t>(linear.matrix.type)] : 0);
  others.order = linear.matrix.input_order;
  return others;
}

Operand MatmulDriver::prepare(Rows input, const Norm* norm, const Needs& needs,
                              const OperandSpace& space) {
  LOCKSTEP_CHECK(input.count <= max_rows_ && input.width <= max_inputs_);
  Operand operand = space.view(input.count, input.width, needs);
  if (needs.floats && norm == nullptr && needs.order == nullptr) {
    operand.floats = input.data;
    operand.float_stride = input.stride;
    if (!needs.blocks) return operand;
  }
  for_each_row(pool_, input.count, [&](size_t row, size_t thread) {
    float* spare = spare_rows(thread);
    float* last = needs.floats ? operand.floats + row * operand.float_stride
                               : spare + Rows::stride_for(max_inputs_);
    const float* values = input[row];
    if (norm != nullptr) {
      float* normed = needs.order != nullptr ? spare : last;
      apply_norm(kernels_, *norm, values, input.width, normed);
      values = normed;
    }
    if (needs.order != nullptr) {
      for (size_t i = 0; i < input.width; ++i) last[i] = values[needs.order[i]];
      values = last;
    }
    if (needs.blocks) {
      kernels_.quantise(values, input.width, operand.blocks + row, operand.block_stride);
    }
  });
  return operand;
}

// How many panels make a group. Only a few tokens wait for memory; two streams serve them best, as
// long as that leaves each thread two groups.
size_t MatmulDriver::streams_for(const Needs& needs, size_t tokens, size_t panels) const {
  return tokens <= kernels_.tuning.two_stream_tokens && !needs.reads_files &&
                 panels >= 4 * pool_.threads()
             ? 2
             : 1;
}

void MatmulDriver::for_each_tile(const Needs& needs, size_t tokens, size_t inputs, size_t groups,
                                 size_t least_rows, FunctionRef<void(const Tile&)> work) {
  // Where a few tokens meet too few panels to keep the threads busy, a task is part of a panel.
  if (tokens > 0 && tokens <= needs.strip_tokens && groups < 2 * pool_.threads()) {
    const size_t parts = kPanelRows / least_rows;
    return pool_.run(groups * parts, [&](size_t task, size_t thread) {
      work({task / parts, 0, tokens, thread, task % parts * least_rows, least_rows});
    });
  }
  const size_t token_bytes = (needs.floats ? inputs * sizeof(float) : 0) +
                             (needs.blocks ? inputs / kBlockValues * sizeof(ActivationBlock) : 0);
  const size_t tiles = divide_up(tokens, kTileTokens);
  // A panel that comes from a file is made once for each batch. Where there are few panels, more
  // batches keep the threads busy.
  constexpr size_t kTasksPerThread = 8;
  const size_t wanted =
      std::max(needs.reads_files ? 1 : divide_up(tokens * token_bytes, kBatchBytes),
               divide_up(kTasksPerThread * pool_.threads(), groups));
  const size_t batches = std::min(tiles, wanted);
  pool_.run(batches * groups, [&](size_t task, size_t thread) {
    const size_t batch = task / groups;
    for (size_t tile = tiles * batch / batches; tile < tiles * (batch + 1) / batches; ++tile) {
      const size_t first = tile * kTileTokens;
      work({task % groups, first, std::min(kTileTokens, tokens - first), thread});
    }
  });
}

// Returns how many floats of `sums` it has filled.
size_t MatmulDriver::multiply(const Linear& linear, size_t groups, const Operand& operand,
                              const Tile& tile, float* sums) {
  const Matrix& matrix = linear.matrix;
  Operand part = operand;
  if (matrix.takes_int8) {
    part.blocks += tile.first_token;
  } else {
    part.floats += tile.first_token * part.float_stride;
  }
  const Panels panels = {readers_[tile.thread].panel(matrix, tile.group),
                         divide_up(matrix.panels() - tile.group, groups),
                         groups * matrix.panel_bytes(), tile.first_row, tile.first_row + tile.rows};
  kernels_.multiply_for(matrix)(panels, matrix.inputs, part, tile.tokens, sums);
  const size_t filled = panels.count * tile.tokens * kPanelRows;
  if (linear.scale != 1) kernels_.scale(sums, linear.scale, filled);
  if (linear.bias != nullptr) {
    for_each_run(matrix, groups, tile, sums, [&](float* run, size_t, size_t first, size_t count) {
      kernels_.add(run, linear.bias + first, count);
    });
  }
  return filled;
}

void MatmulDriver::multiply_all(const Operand& operand, const Needs& needs, size_t tokens,
                                std::span<const Projection> projections) {
  size_t panels = 0;
  for (const Projection& projection : projections) panels += panels_of(projection);
  const size_t streams = streams_for(needs, tokens, panels);
  const auto groups_of = [&](const Projection& part) {
    return divide_up(panels_of(part), streams);
  };
  size_t all_groups = 0;
  for (const Projection& projection : projections) all_groups += groups_of(projection);

  for_each_tile(
      needs, tokens, projections[0].linear->matrix.inputs, all_groups, kStripRows, [&](Tile tile) {
        const Projection* part = projections.data();
        for (; tile.group >= groups_of(*part); ++part) tile.group -= groups_of(*part);
        TileSums sums;
        const size_t filled = multiply(*part->linear, groups_of(*part), operand, tile, sums.values);
        if (part->scale != 1) kernels_.scale(sums.values, part->scale, filled);
        for_each_run(part->linear->matrix, groups_of(*part), tile, sums.values,
                     [&](const float* run, size_t token, size_t first, size_t count) {
                       float* output = part->output[token] + first;
                       if (part->accumulates) return kernels_.add(output, run, count);
                       std::copy_n(run, count, output);
                     });
      });
}

// Each run of projections that take their inputs in the same order shares one operand.
void MatmulDriver::project(Rows input, const Norm* norm, std::span<const Projection> projections) {
  while (!projections.empty()) {
    Needs needs = needs_of(*projections[0].linear, {});
    size_t count = 0;
    for (; count < projections.size(); ++count) {
      const auto& [linear, output, accumulates, scale] = projections[count];
      if (linear == nullptr) continue;
      if (linear->matrix.input_order != needs.order) break;
      LOCKSTEP_CHECK(linear->matrix.inputs == input.width &&
                     linear->matrix.outputs == output.width);
      needs = needs_of(*linear, needs);
    }
    multiply_all(prepare(input, norm, needs, input_), needs, input.count, projections.first(count));
    projections = projections.subspan(count);
  }
}

// A head's input is so short that each task rounds it for itself, and all heads make one job.
void MatmulDriver::project_heads(const op::ProjectHeads& op) {
  const Matrix& shape = op.heads[0]->matrix;
  LOCKSTEP_CHECK(shape.inputs <= kMaxHeadWidth && shape.input_order == nullptr);
  const size_t heads = op.heads.size();
  const size_t tiles = divide_up(op.input.count, kTileTokens);
  // Where there are too few heads and tiles to keep the threads busy, a head's panels are shared
  // out.
  const size_t shares =
      std::min(shape.panels(), divide_up(4 * pool_.threads(), std::max<size_t>(heads * tiles, 1)));
  pool_.run(heads * tiles * shares, [&](size_t task, size_t thread) {
    const size_t head = task / shares / tiles;
    const size_t share = task % shares;
    const size_t first_token = task / shares % tiles * kTileTokens;
    const size_t tokens = std::min(kTileTokens, op.input.count - first_token);
    const Rows input = op.input_of(head).slice(first_token, tokens);
    const Rows output = op.output_of(head).slice(first_token, tokens);

    ActivationBlock blocks[(kTileTokens + 1) * (kMaxHeadWidth / kBlockValues)];
    const Operand operand = {input.data, input.stride, blocks, block_stride_for(tokens)};
    for (size_t t = 0; t < tokens; ++t) {
      if (shape.takes_int8)
        kernels_.quantise(input[t], input.width, blocks + t, operand.block_stride);
      if (share > 0) continue;
      std::copy_n(op.input[first_token + t] + head * (op.input.width / heads), op.copied_width(),
                  output[t] - op.copied_width());
    }
    const size_t panels = shape.panels();
    for (size_t panel = panels * share / shares; panel < panels * (share + 1) / shares; ++panel) {
      const Tile tile = {panel, 0, tokens, thread};
      TileSums sums;
      multiply(*op.heads[head], panels, operand, tile, sums.values);
      for_each_run(shape, panels, tile, sums.values,
                   [&](const float* run, size_t token, size_t first, size_t count) {
                     std::copy_n(run, count, output[token] + first);
                   });
    }
  });
}

// A panel holds whole activation blocks, so the hidden layer is quantised as it is made.
void MatmulDriver::fill_hidden(const HiddenLayer& layer, size_t groups, const Operand& operand,
                               const Operand& up_operand, const Tile& tile, const Operand& hidden) {
  TileSums gates;
  const size_t filled = multiply(*layer.gate, groups, operand, tile, gates.values);
  if (layer.limit != 0) kernels_.limit(gates.values, -kInfinity, layer.limit, filled);
  kernels_.activate(layer.activation, gates.values, filled);
  if (layer.up != nullptr) {
    TileSums ups;
    multiply(*layer.up, groups, up_operand, tile, ups.values);
    if (layer.limit != 0) kernels_.limit(ups.values, -layer.limit, layer.limit, filled);
    if (layer.up_offset != 0) kernels_.shift(ups.values, layer.up_offset, filled);
    kernels_.multiply_by(gates.values, ups.values, filled);
  }
  const auto keep = [&](const float* run, size_t token, size_t first, size_t count) {
    if (hidden.floats != nullptr) {
      std::copy_n(run, count, hidden.floats + token * hidden.float_stride + first);
    }
    if (hidden.blocks != nullptr) {
      ActivationBlock* blocks = hidden.blocks + first / kBlockValues * hidden.block_stride;
      kernels_.quantise(run, count, blocks + token, hidden.block_stride);
    }
  };
  for_each_run(layer.gate->matrix, groups, tile, gates.values, keep);
}

// The hidden layer stays in floats if `down` wants it in another order.
void MatmulDriver::feed_forward(Rows input, const Norm* norm, const HiddenLayer& layer,
                                const Projection& down) {
  const Matrix& gate = layer.gate->matrix;
  LOCKSTEP_CHECK(gate.outputs == down.linear->matrix.inputs);
  const bool up_differs = layer.up != nullptr && layer.up->matrix.input_order != gate.input_order;
  const Needs needs =
      needs_of(*layer.gate, layer.up != nullptr ? needs_of(*layer.up, {}) : Needs());
  const Operand operand = prepare(input, norm, needs, input_);
  const Operand up_operand =
      up_differs ? prepare(input, norm, needs_of(*layer.up, {}), reordered_input_) : operand;
  const Needs down_needs = needs_of(*down.linear, {});
  const Operand hidden = hidden_.view(
      input.count, gate.outputs, down_needs.order != nullptr ? Needs{.floats = true} : down_needs);

  const size_t groups = divide_up(gate.panels(), streams_for(needs, input.count, gate.panels()));
  for_each_tile(needs, input.count, gate.inputs, groups, kBlockValues, [&](const Tile& tile) {
    fill_hidden(layer, groups, operand, up_operand, tile, hidden);
  });
  if (down_needs.order == nullptr) return multiply_all(hidden, down_needs, input.count, {&down, 1});
  project({hidden.floats, input.count, gate.outputs, hidden.float_stride}, nullptr, {&down, 1});
}

size_t MatmulDriver::scratch_bytes(size_t max_rows, size_t max_inputs, size_t threads) {
  return (3 * block_stride_for(max_rows) + 2 * block_stride_for(batch_assignments(threads))) *
         (Rows::stride_for(max_inputs) * sizeof(float) +
          divide_up(max_inputs, kBlockValues) * sizeof(ActivationBlock));
}

void MatmulDriver::poison_scratch() {
  for (const OperandSpace* space :
       {&input_, &reordered_input_, &hidden_, &grouped_, &grouped_hidden_}) {
    space->floats.poison();
    space->blocks.poison();
  }
  thread_rows_.poison();
}

}  // namespace lockstep
