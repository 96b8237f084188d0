// Multiplying by weights. Each output is one sum over the inputs, in an order that depends on
// neither the number of tokens nor the number of outputs.
#include <optional>

#include "backend/reference/reference.h"
#include "numerics/weight_rows.h"

namespace lockstep::reference {
namespace {

// Calls `use(output, its weights in the file's layout)` for the outputs from `first` up to `end`.
template <class Use>
void for_each_output(const Matrix& matrix, size_t first, size_t end, const Use& use) {
  const size_t row_bytes = stored_bytes(matrix.type, matrix.inputs);
  std::vector<std::byte> scratch;
  PanelRows from_file;
  for (size_t output = first; output < end; ++output) {
    if (matrix.data != nullptr) {
      use(output, matrix.data + output * row_bytes);
      continue;
    }
    if (output == first || output % kPanelRows == 0)
      from_file = matrix.source->read(output / kPanelRows, scratch);
    use(output, from_file.rows[output % kPanelRows]);
  }
}

// With float activations: one chain of fused multiply-adds for each kChainInputs, and the chains
// added in order. Quantised weights take part with their exact values.
float float_dot(const Vector& weights, const Vector& x) {
  float sum = 0;
  for (size_t first = 0; first < x.size(); first += kChainInputs) {
    float chain = 0;
    for (size_t i = first; i < std::min(x.size(), first + kChainInputs); ++i)
      chain = std::fma(weights[i], x[i], chain);
    sum += chain;
  }
  return sum;
}

// 16 or 32 weights that share a scale: weight i is scale * quants[i], plus the minimum if there is
// one.
struct WeightGroup {
  size_t size;
  int quants[kBlockValues];
  float scale;
  std::optional<float> minimum;
};

std::vector<WeightGroup> groups_of(WeightType type, const std::byte* row, size_t inputs) {
  std::vector<WeightGroup> groups;
  visit_weight_type(type, [&]<class Block, class Panel>(Layouts<Block, Panel>) {
    if constexpr (IsQuantised<Block>) {
      for (size_t first = 0; first < inputs; first += Block::kGroupValues) {
        const auto block = load_block<Block>(row, first / Block::kValues);
        const size_t at = first % Block::kValues;
        WeightGroup group = {.size = Block::kGroupValues, .scale = block.scale(0, at)};
        for (size_t i = 0; i < group.size; ++i) group.quants[i] = block.quant(0, at + i);
        if constexpr (HasMinimum<Block>) group.minimum = block.minimum(0, at);
        groups.push_back(group);
      }
    }
  });
  return groups;
}

// With int8 activations: for each group in turn, an exact integer sum, then one fused multiply-add
// for the scales and one for the minimum.
float int8_dot(const std::vector<WeightGroup>& weights, const std::vector<ActivationBlock>& x) {
  float sum = 0;
  size_t first = 0;
  for (const WeightGroup& group : weights) {
    const ActivationBlock& block = x[first / kBlockValues];
    int dot = 0;
    int total = 0;
    for (size_t i = 0; i < group.size; ++i) {
      dot += group.quants[i] * block.quants[first % kBlockValues + i];
      total += block.quants[first % kBlockValues + i];
    }
    sum = std::fma(static_cast<float>(dot), group.scale * block.scale, sum);
    if (group.minimum) sum = std::fma(*group.minimum, block.scale * static_cast<float>(total), sum);
    first += group.size;
  }
  return sum;
}

// y = (matrix x) * scale + bias, for each token's x.
std::vector<Vector> apply(const Linear& linear, std::vector<Vector> x) {
  const Matrix& matrix = linear.matrix;
  std::vector<std::vector<ActivationBlock>> rounded(x.size());
  for (size_t token = 0; token < x.size(); ++token) {
    const Vector given = x[token];
    for (size_t i = 0; matrix.input_order != nullptr && i < matrix.inputs; ++i)
      x[token][i] = given[matrix.input_order[i]];
    for (size_t i = 0; matrix.takes_bfloat && i < matrix.inputs; ++i)
      x[token][i] = definitions::round_to_bfloat(x[token][i]);
    for (size_t i = 0; matrix.takes_int8 && i < matrix.inputs; i += kBlockValues) {
      rounded[token].push_back(
          definitions::quantise_block(&x[token][i], std::min(kBlockValues, matrix.inputs - i)));
    }
  }

  std::vector<Vector> y(x.size(), Vector(matrix.outputs));
  for_each_output(matrix, 0, matrix.outputs, [&](size_t output, const std::byte* row) {
    if (matrix.takes_int8) {
      const std::vector<WeightGroup> weights = groups_of(matrix.type, row, matrix.inputs);
      for (size_t token = 0; token < x.size(); ++token)
        y[token][output] = int8_dot(weights, rounded[token]);
    } else {
      Vector weights(matrix.inputs);
      decode_row(matrix.type, row, weights);
      for (size_t token = 0; token < x.size(); ++token)
        y[token][output] = float_dot(weights, x[token]);
    }
    for (size_t token = 0; token < x.size(); ++token) y[token][output] *= linear.scale;
    for (size_t token = 0; linear.bias != nullptr && token < x.size(); ++token)
      y[token][output] += linear.bias[output];
  });
  return y;
}

std::vector<Vector> normed_rows(Rows input, const Norm* norm) {
  std::vector<Vector> x;
  for (size_t row = 0; row < input.count; ++row)
    normalise(norm, x.emplace_back(input[row], input[row] + input.width).data(), input.width);
  return x;
}

void project(const std::vector<Vector>& x, const Projection& projection) {
  const std::vector<Vector> y = apply(*projection.linear, x);
  for (size_t row = 0; row < y.size(); ++row) {
    for (size_t i = 0; i < y[row].size(); ++i) {
      float& output = projection.output[row][i];
      const float scaled = y[row][i] * projection.scale;
      output = projection.accumulates ? output + scaled : scaled;
    }
  }
}

std::vector<Vector> hidden_layer(const HiddenLayer& layer, const std::vector<Vector>& x) {
  const float limit = layer.limit != 0 ? layer.limit : kInfinity;
  std::vector<Vector> hidden = apply(*layer.gate, x);
  for (Vector& row : hidden) {
    for (float& value : row)
      value = definitions::activate(layer.activation, definitions::limit(value, -kInfinity, limit));
  }
  if (layer.up == nullptr) return hidden;
  const std::vector<Vector> up = apply(*layer.up, x);
  for (size_t row = 0; row < hidden.size(); ++row) {
    for (size_t i = 0; i < hidden[row].size(); ++i)
      hidden[row][i] *= definitions::up_factor(up[row][i], limit, layer.up_offset);
  }
  return hidden;
}

}  // namespace

void compute(const op::LookUp& op) {
  Vector values(op.output.width);
  for (size_t row = 0; row < op.rows.size(); ++row) {
    const size_t id = op.rows[row];
    if (const Matrix* matrix = op.table.shared) {
      for_each_output(*matrix, id, id + 1, [&](size_t /*output*/, const std::byte* stored) {
        decode_row(matrix->type, stored, values);
      });
    } else {
      decode_row(op.table.type, op.table.stored_row(id, values.size()), values);
    }
    for (size_t i = 0; i < values.size(); ++i)
      op.output[row][i] = op.accumulates ? op.output[row][i] + values[i] : values[i];
  }
}

void compute(const op::Project& op) {
  const std::vector<Vector> x = normed_rows(op.input, op.norm);
  for (const Projection& projection : op.projections) {
    if (projection.linear != nullptr) project(x, projection);
  }
}

void compute(const op::ProjectHeads& op) {
  const size_t heads = op.heads.size();
  for (size_t head = 0; head < heads; ++head) {
    for (size_t row = 0; row < op.input.count; ++row) {
      std::copy_n(op.input[row] + head * (op.input.width / heads), op.copied_width(),
                  op.output[row] + head * (op.output.width / heads));
    }
    project(normed_rows(op.input_of(head), nullptr), {op.heads[head], op.output_of(head)});
  }
}

void compute(const op::FeedForward& op) {
  project(hidden_layer(op.hidden, normed_rows(op.input, op.norm)), op.down);
}

void compute(const op::MixExperts& op) {
  const size_t used = op.choices.width / 2;
  for (size_t row = 0; row < op.input.count; ++row) {
    const std::vector<Vector> x = normed_rows(op.input.slice(row, 1), nullptr);
    std::fill_n(op.output[row], op.output.width, 0.0f);
    for (size_t choice = 0; choice < used; ++choice) {
      const Expert& expert = op.experts[static_cast<size_t>(op.choices[row][choice])];
      const float weight = op.choices[row][used + choice];
      project(hidden_layer(expert.hidden, x), {expert.down, op.output.slice(row, 1), true, weight});
    }
  }
}

}  // namespace lockstep::reference
