#include "backend/cuda/matmul_launcher.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace lockstep::cuda {
namespace {

// The experts' results are kept for each choice, so many tokens go in several passes.
constexpr size_t kExpertPassTokens = 512;
constexpr size_t kHeadPassRows = 8192;  // likewise, for heads times tokens

bool shares_operand(const Matrix& a, const Matrix& b) {
  return a.takes_int8 == b.takes_int8 && a.takes_bfloat == b.takes_bfloat &&
         a.input_order == b.input_order;
}

// How many tokens one block takes, which also chooses the kernel.
uint32_t tile_tokens_for(const Matrix& matrix, size_t tokens) {
  const bool has_few_kernel = matrix.takes_int8 || !is_quantised(matrix.type);
  if (has_few_kernel && tokens <= 2 * kFewTokens)
    return to_u32(std::clamp<size_t>(tokens, 1, kFewTokens));
  if (!matrix.takes_int8) return MultiplyFloats::kTokens;
  return tokens <= 3 * MultiplyNarrow::kTokens ? MultiplyNarrow::kTokens : MultiplyWide::kTokens;
}

template <class Shape>
void launch_tiles(Queue& queue, const Matmul& matmul, Grid grid) {
  grid.threads = Shape::kThreads;
  visit_weight_type(matmul.type, [&]<class Stored, class Panel>(Layouts<Stored, Panel>) {
    if constexpr (IsQuantised<Panel>) {
      using Staging = typename Shape::template Staging<Panel>;
      grid.shared_bytes = Staging::kStages * Staging::kBytes;
    }
  });
  queue.launch(grid, Shape{matmul}, static_cast<size_t>(matmul.type));
}

}  // namespace

void MatmulLauncher::reserve(size_t rows, size_t inputs) {
  blocks_.get<Int8Block>(rows * divide_up(inputs, kBlockValues));
  floats_.rows(rows, inputs);
  hidden_.rows(2 * rows, inputs);
}

size_t MatmulLauncher::scratch_bytes(size_t rows, size_t inputs) {
  return rows * (divide_up(inputs, kBlockValues) * sizeof(Int8Block) +
                 3 * round_up(inputs, 4) * sizeof(float));
}

void MatmulLauncher::poison_scratch() {
  for (Scratch* scratch : {&floats_, &blocks_, &hidden_, &results_, &order_}) scratch->poison();
}

// A few rows are cut into chunks, so that they still occupy many multiprocessors. Each chunk works
// out its row's norm for itself, so that is not done in place.
void MatmulLauncher::prepare(PrepareInput arguments) {
  constexpr size_t kSmallChunk = 1024;
  const size_t groups = arguments.input.count * (arguments.input.width / arguments.group);
  const bool is_cut =
      groups < queue_.properties().multiprocessors && arguments.floats.data != arguments.input.data;
  arguments.chunk = is_cut ? kSmallChunk : round_up(arguments.group, kSmallChunk);
  const size_t threads =
      std::min<size_t>(round_up(divide_up(arguments.group, 4), kWarpThreads), 256);
  const bool has_norm = arguments.norm.kind != Norm::Kind::kNone;
  queue_.launch(
      {to_u32(groups), to_u32(divide_up(arguments.group, arguments.chunk)), to_u32(threads),
       has_norm ? to_u32((kNormChunk + kPartialSums) * sizeof(float)) : 0},
      arguments);
}

void MatmulLauncher::launch(const op::Normalise& op) {
  prepare({.input = op.input,
           .group = op.group_width(),
           .norm = op.norm,
           .shares_weights = op.weights == GroupWeights::kShared,
           .limit = kInfinity,
           .floats = op.output});
}

// Launches the preparation of the input, and returns a matmul with it but no matrix.
Matmul MatmulLauncher::operand_for(const Input& input, const Matrix& matrix) {
  const HiddenLayer* hidden = input.hidden;
  PrepareInput arguments = {
      .input = input.rows,
      .group = input.rows.width,
      .norm = input.norm != nullptr ? *input.norm : Norm{Norm::Kind::kNone},
      .up = input.up,
      .activation = hidden != nullptr ? hidden->activation : Activation::kNone,
      .limit = hidden != nullptr && hidden->limit != 0 ? hidden->limit : kInfinity,
      .up_offset = hidden != nullptr ? hidden->up_offset : 0,
      .order = matrix.input_order,
      .rounds_to_bfloat = matrix.takes_bfloat};
  if (matrix.takes_int8) {
    arguments.blocks =
        blocks_.get<Int8Block>(input.rows.count * divide_up(matrix.inputs, kBlockValues));
  } else {
    arguments.floats = floats_.rows(input.rows.count, matrix.inputs);
  }
  prepare(arguments);
  return {.inputs = to_u32(matrix.inputs), .blocks = arguments.blocks, .floats = arguments.floats};
}

// Each warp keeps a chunk of weights in its registers, so a multiprocessor holds kMostFewWarps
// warps. Blocks get as many as lets them all run at once.
void MatmulLauncher::multiply_few(const Matmul& matmul, Grid grid) {
  size_t warp_bytes = 0;
  size_t most_warps = 0;
  visit_weight_type(matmul.type, [&]<class Stored, class Panel>(Layouts<Stored, Panel>) {
    most_warps = kMostFewWarps<Panel>;
    warp_bytes = matmul.tile_tokens * (terms_in_chain<Panel>() * kWarpThreads * 2 * sizeof(float) +
                                       kChainBlocks * sizeof(Int8Block));
  });
  const DeviceProperties& device = queue_.properties();
  const size_t blocks_each =
      divide_up(size_t{grid.blocks_x} * grid.blocks_y, device.multiprocessors);
  const size_t most = std::clamp<size_t>(
      std::min(most_warps, (device.shared_bytes - kFewSumBytes) / warp_bytes) / blocks_each, 2,
      most_warps);
  const size_t chunks = divide_up(matmul.inputs, kChainInputs);
  const size_t warps = divide_up(chunks, divide_up(chunks, most));
  grid.threads = to_u32(warps * kWarpThreads);
  grid.shared_bytes = to_u32(kFewSumBytes + warps * warp_bytes);
  queue_.launch(grid, MultiplyFew{matmul}, static_cast<size_t>(matmul.type));
}

// Numbers the blocks of the matmul's parts, and launches the kernel that its tile calls for.
void MatmulLauncher::multiply(Matmul matmul, size_t parts, size_t tiles) {
  if (tiles == 0) return;  // as in the last layer of a step that wants no logits
  const bool is_few = matmul.tile_tokens <= kFewTokens;
  const bool is_wide = matmul.blocks != nullptr && matmul.tile_tokens == MultiplyWide::kTokens;
  const size_t block_outputs = is_few    ? kWarpThreads
                               : is_wide ? MultiplyWide::kOutputs
                                         : kPanelRows;
  LOCKSTEP_CHECK(tiles <= kMostBlocksAlongY);
  Grid grid = {0, to_u32(tiles)};
  for (Matmul::Part& part : std::span(matmul.parts, parts))
    part.end_block = grid.blocks_x += to_u32(divide_up(part.output.width, block_outputs));
  matmul.panel_bytes = to_u32(kPanelRows * stored_bytes(matmul.type, matmul.inputs));

  if (is_few) return multiply_few(matmul, grid);
  if (is_wide) return launch_tiles<MultiplyWide>(queue_, matmul, grid);
  if (matmul.blocks != nullptr) return launch_tiles<MultiplyNarrow>(queue_, matmul, grid);
  grid.shared_bytes = MultiplyFloats::kSharedBytes;
  queue_.launch(grid, MultiplyFloats{matmul});
}

// Neighbours share the preparation of their input where they can, and one launch if they have one
// type.
void MatmulLauncher::project(const Input& input, std::span<const Projection> projections) {
  const size_t tokens = input.rows.count;
  Matmul matmul{};
  size_t parts = 0;
  const auto finish_launch = [&] {
    if (parts > 0) multiply(matmul, std::exchange(parts, 0), divide_up(tokens, matmul.tile_tokens));
  };
  const Matrix* last = nullptr;
  for (const auto& [linear, output, accumulates, scale] : projections) {
    if (linear == nullptr) continue;
    const Matrix& matrix = linear->matrix;
    LOCKSTEP_CHECK(matrix.data != nullptr && matrix.inputs == input.rows.width &&
                   matrix.outputs == output.width);
    const bool has_operand = last != nullptr && shares_operand(*last, matrix);
    if (!has_operand || matrix.type != last->type || parts == Matmul::kMaxParts) finish_launch();
    if (!has_operand) matmul = operand_for(input, matrix);
    matmul.type = matrix.type;
    matmul.tokens = to_u32(tokens);
    matmul.tile_tokens = tile_tokens_for(matrix, tokens);
    matmul.parts[parts++] = {matrix.data, linear->bias, linear->scale, nullptr,
                             output,      scale,        accumulates};
    last = &matrix;
  }
  finish_launch();
}

void MatmulLauncher::launch(const op::Project& op) { project({op.input, op.norm}, op.projections); }

void MatmulLauncher::launch(const op::FeedForward& op) {
  const size_t tokens = op.input.count;
  const Rows both = hidden_.rows(2 * tokens, op.hidden.gate->matrix.outputs);
  const Projection parts[] = {
      {op.hidden.gate, both.slice(0, tokens)},
      {op.hidden.up, op.hidden.up != nullptr ? both.slice(tokens, tokens) : Rows()}};
  project({op.input, op.norm}, parts);
  project({parts[0].output, nullptr, &op.hidden, parts[1].output}, {&op.down, 1});
}

// `parts` has each expert's matrix, for each output. The experts' types may differ, so there is a
// launch for each type, which skips the others.
void MatmulLauncher::multiply_experts(const Input& input, const ExpertTiles& tiles,
                                      std::span<const std::vector<const Linear*>> parts,
                                      std::span<const Rows> outputs) {
  std::vector<WeightType> done;
  std::vector<ExpertMatrix> experts(parts[0].size());
  for (const std::vector<const Linear*>& some_part : parts) {
    for (const Linear* linear : some_part) {
      const Matrix& example = linear->matrix;
      if (std::ranges::count(done, example.type) > 0) continue;
      done.push_back(example.type);
      Matmul matmul = operand_for(input, example);
      matmul.type = example.type;
      matmul.tile_tokens = std::max(tiles.tokens, tile_tokens_for(example, tiles.tokens));
      matmul.tiles = tiles.list;
      matmul.input_rows = tiles.input_rows;
      for (size_t part = 0; part < parts.size(); ++part) {
        for (size_t i = 0; i < experts.size(); ++i) {
          const Linear& own = *parts[part][i];
          experts[i] = {own.matrix.type == matmul.type ? own.matrix.data : nullptr, own.bias,
                        own.scale};
        }
        matmul.parts[part] = {nullptr,       nullptr, 1, queue_.stage<ExpertMatrix>(experts),
                              outputs[part], 1};
      }
      multiply(matmul, parts.size(), tiles.count);
    }
  }
}

void MatmulLauncher::mix_experts(const op::MixExperts& op) {
  const Expert& first = op.experts[0];
  std::vector<const Linear*> matrices[3];
  for (const auto& [hidden, down] : op.experts) {
    matrices[0].push_back(hidden.gate);
    if (hidden.up != nullptr) matrices[1].push_back(hidden.up);
    matrices[2].push_back(down);
  }

  // The host does not know the choices, so the tiles are sized for the average expert, and there
  // are enough of them for the worst case.
  const size_t choices = op.input.count * op.choices.width / 2;
  const size_t average = divide_up(choices, op.experts.size());
  const uint32_t tile_tokens = average <= 2 ? to_u32(std::min<size_t>(op.input.count, kFewTokens))
                               : average <= 24 ? MultiplyNarrow::kTokens
                                               : MultiplyWide::kTokens;
  const size_t tiles = std::min(choices, op.experts.size() + choices / tile_tokens);
  auto* lists = order_.get<uint32_t>(2 * choices + tiles * sizeof(ExpertTile) / sizeof(uint32_t));
  const SortChoices order = {op.choices,
                             to_u32(op.experts.size()),
                             tile_tokens,
                             to_u32(tiles),
                             reinterpret_cast<ExpertTile*>(lists + 2 * choices),
                             lists,
                             lists + choices};
  queue_.launch(
      {.shared_bytes = to_u32((op.experts.size() + 2 * Grid().threads) * sizeof(uint32_t))}, order);

  const bool has_up = first.hidden.up != nullptr;
  const Rows both = hidden_.rows(2 * choices, first.hidden.gate->matrix.outputs);
  const Rows hidden[] = {both.slice(0, choices), has_up ? both.slice(choices, choices) : Rows()};
  const Rows results = results_.rows(choices, op.output.width);
  multiply_experts({op.input}, {order.tiles, tiles, tile_tokens, order.input_rows},
                   {matrices, has_up ? 2u : 1u}, hidden);
  multiply_experts({hidden[0], nullptr, &first.hidden, hidden[1]},
                   {order.tiles, tiles, tile_tokens}, {matrices + 2, 1}, {&results, 1});
  queue_.launch(element_grid(op.output.count, op.output.width),
                CombineExperts{op.choices, order.places, results, op.output});
}

void MatmulLauncher::launch(const op::MixExperts& op) {
  for (size_t first = 0; first < op.input.count; first += kExpertPassTokens) {
    const size_t count = std::min(kExpertPassTokens, op.input.count - first);
    mix_experts({op.input.slice(first, count), op.choices.slice(first, count), op.experts,
                 op.output.slice(first, count)});
  }
}

void MatmulLauncher::project_heads(const op::ProjectHeads& op) {
  const Matrix& shape = op.heads[0]->matrix;
  const size_t tokens = op.input.count;
  const uint32_t tile_tokens = tile_tokens_for(shape, tokens);
  const std::vector<const Linear*> matrices(op.heads.begin(), op.heads.end());
  std::vector<ExpertTile> tiles;
  for (size_t head = 0; head < op.heads.size(); ++head) {
    for (size_t first = 0; first < tokens; first += tile_tokens) {
      tiles.push_back({to_u32(head), to_u32(head * tokens + first),
                       to_u32(std::min<size_t>(tile_tokens, tokens - first))});
    }
  }
  const HeadRows rows = {op.input, hidden_.rows(matrices.size() * tokens, shape.inputs),
                         results_.rows(matrices.size() * tokens, shape.outputs), op.output,
                         to_u32(matrices.size())};
  queue_.launch(element_grid(rows.parts.count, rows.parts.width), SplitHeads{rows});
  multiply_experts({rows.parts}, {queue_.stage<ExpertTile>(tiles), tiles.size(), tile_tokens},
                   {&matrices, 1}, {&rows.results, 1});
  queue_.launch(element_grid(tokens, op.output.width), JoinHeads{rows});
}

void MatmulLauncher::launch(const op::ProjectHeads& op) {
  const size_t pass_tokens = divide_up(kHeadPassRows, op.heads.size());
  for (size_t first = 0; first < op.input.count; first += pass_tokens) {
    const size_t count = std::min(pass_tokens, op.input.count - first);
    project_heads({op.input.slice(first, count), op.heads, op.output.slice(first, count)});
  }
}

}  // namespace lockstep::cuda
