#include "backend/conformance/trial.h"

#include <cmath>
#include <numeric>

#include "numerics/random_weights.h"

namespace lockstep::conformance {
namespace {

constexpr size_t kMargin = 3;
constexpr size_t kMostRows = 256;
constexpr size_t kMostInputs = 4608;

}  // namespace

// Random weights are slow to make, so the rows are windows on one long run of blocks.
class Trial::Source final : public RowSource {
 public:
  Source(const Matrix& matrix, Random& random)
      : outputs_(matrix.outputs),
        step_(info_of(matrix.type).block_bytes),
        bytes_(random_weights(matrix.type,
                              matrix.inputs + matrix.outputs * info_of(matrix.type).block_values,
                              2 / std::sqrt(static_cast<float>(matrix.inputs)), random)) {}

  PanelRows read(size_t panel, std::vector<std::byte>& /*scratch*/) const override {
    PanelRows rows = {.count = std::min(kPanelRows, outputs_ - panel * kPanelRows)};
    for (size_t i = 0; i < rows.count; ++i)
      rows.rows[i] = &bytes_[(panel * kPanelRows + i) * step_];
    return rows;
  }

 private:
  size_t outputs_;
  size_t step_;
  std::vector<std::byte> bytes_;
};

Trial::Trial(Backend& backend, uint64_t seed) : backend_(backend), random_(seed) {
  backend.reserve(kMostRows, kMostInputs);
}

void Trial::run(const Operation& operation) {
  operations_run.insert(operation.index());
  backend_.run(operation);
}

std::vector<float> Trial::floats(size_t count, float magnitude, float offset) {
  std::vector<float> values(count);
  for (float& value : values) value = random_.signed_unit() * magnitude + offset;
  return values;
}

Rows Trial::rows(size_t count, size_t width, float magnitude) {
  const size_t stride = width + 2 * kMargin;
  float* data = upload(floats(std::max<size_t>(count, 1) * stride, magnitude));
  return {data + kMargin, count, width, stride};
}

Rows Trial::rows(const std::vector<float>& values, size_t width) {
  const Rows made = rows(values.size() / width, width);
  backend_.upload_rows(values.data(), made);
  return made;
}

void Trial::set(Rows rows, size_t row, size_t column, float value) {
  backend_.upload(&value, rows[row] + column, sizeof value);
}

const float* Trial::vector(size_t count, float magnitude, float offset) {
  return upload(floats(count, magnitude, offset));
}

const Norm* Trial::norm(Norm::Kind kind, size_t width) {
  if (kind == Norm::Kind::kNone) return &keep(Norm{kind});
  const float* weight = vector(width, 2);
  return &keep(Norm{kind, 1e-5f, weight, kind == Norm::Kind::kLayer ? vector(width) : nullptr});
}

const Linear* Trial::linear(const LinearShape& shape) {
  Linear& linear = keep(Linear());
  Matrix& matrix = linear.matrix;
  matrix = {shape.type, shape.outputs, shape.inputs,
            is_quantised(shape.type) && !shape.has_float_inputs};
  matrix.takes_bfloat = shape.takes_bfloat;
  matrix.source = &keep(Source(matrix, random_));
  if (shape.has_bias) {
    const std::vector<float>& bias = keep(floats(shape.outputs));
    linear.host_bias = bias.data();
    linear.bias = upload(bias);
  }
  if (shape.has_scale) linear.scale = 1 + random_.signed_unit() / 2;
  if (shape.is_reordered) {
    std::vector<uint32_t> order(shape.inputs);
    std::iota(order.begin(), order.end(), 0);
    for (size_t i = 1; i < order.size(); ++i) std::swap(order[i], order[random_.below(i + 1)]);
    matrix.input_order = upload(order);
  }
  if (shape.stays_in_file) return &linear;
  matrix.data = keep(backend_.allocate(matrix.bytes(), Memory::Pages::kSmall)).get();
  std::vector<PanelRef> panels(matrix.panels());
  for (size_t i = 0; i < panels.size(); ++i) panels[i] = {&matrix, i};
  backend_.pack(panels);
  return &linear;
}

Table Trial::table(WeightType type, size_t rows, size_t width) {
  const size_t values = rows * round_up(width, info_of(type).block_values);
  const std::span<const std::byte> stored = keep(random_weights(type, values, 1, random_));
  return {.type = type, .stored = &keep(stored)};
}

std::span<std::byte* const> Trial::pages(size_t count, size_t bytes) {
  std::byte* data = keep(backend_.allocate(count * bytes, Memory::Pages::kSmall)).get();
  backend_.fill(data, std::byte{0xFF}, count * bytes);
  // They are listed backwards, so that no back end gets by with taking them for one block.
  std::vector<std::byte*>& list = keep(std::vector<std::byte*>(count));
  for (size_t i = 0; i < count; ++i) list[count - 1 - i] = data + i * bytes;
  return list;
}

void Trial::expect(Rows rows) {
  const size_t before = results.size();
  results.resize(before + rows.count * rows.stride);
  backend_.download(rows.data - kMargin, results.data() + before,
                    rows.count * rows.stride * sizeof(float));
}

// Every 16 bits become a float of their own, so that no pattern is excused as a NaN.
void Trial::expect(std::span<std::byte* const> pages, size_t bytes) {
  std::vector<uint16_t> words(bytes / sizeof(uint16_t));
  for (const std::byte* page : pages) {
    backend_.download(page, words.data(), bytes);
    results.insert(results.end(), words.begin(), words.end());
  }
}

}  // namespace lockstep::conformance
