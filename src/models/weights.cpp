#include "models/weights.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/float_mode.h"

namespace lockstep {
namespace {

const std::byte* data_of(const StoredTensor& stored) {
  return reinterpret_cast<const std::byte*>(stored.bytes.data());
}

template <class T>
void copy_column(const StoredTensor& stored, size_t inputs, size_t column, std::byte* row) {
  const size_t stride = stored.bytes.size() / inputs;
  for (size_t i = 0; i < inputs; ++i) {
    std::memcpy(row + i * sizeof(T), data_of(stored) + i * stride + column * sizeof(T), sizeof(T));
  }
}

}  // namespace

size_t RowOrder::stored_row(size_t output) const {
  if (alternating_rows > 0) return first + output + output / alternating_rows * alternating_rows;
  if (paired_head_width == 0) return first + output;
  const size_t i = output % paired_head_width;
  const size_t pairs = paired_head_width / 2;
  return first + output - i + i % pairs * 2 + i / pairs;
}

Linear& Weights::add_matrix(const StoredTensor& stored, const RowOrder& order,
                            const Matrix& matrix) {
  parameters_ += matrix.outputs * matrix.inputs;
  return matrices_.emplace_back(Entry{{matrix}, stored, order}).linear;
}

const float* Weights::add_vector(std::vector<float> values) {
  other_bytes_ += values.size() * sizeof(float);
  parameters_ += values.size();
  return vectors_.emplace_back(std::move(values)).data();
}

Table Weights::add_table(const StoredTensor& stored) {
  other_bytes_ += stored.bytes.size();
  parameters_ += element_count("", stored.shape);
  return {.type = *stored.type, .stored = data_of(stored)};
}

void Weights::load_panel(const Entry& entry, size_t panel, std::vector<std::byte>& scratch) {
  const Matrix& matrix = entry.linear.matrix;
  const WeightType stored_type = *entry.stored.type;
  const size_t row_bytes = stored_bytes(stored_type, matrix.inputs);
  const size_t room = std::max(row_bytes, stored_bytes(matrix.type, matrix.inputs));
  const size_t count = std::min(kPanelRows, matrix.outputs - panel * kPanelRows);
  const bool converts = matrix.type != stored_type;
  if (entry.order.transposed || converts) scratch.resize(count * room);
  std::vector<float> values(converts ? matrix.inputs : 0);

  std::array<const std::byte*, kPanelRows> rows{};
  for (size_t i = 0; i < count; ++i) {
    const size_t row = entry.order.stored_row(panel * kPanelRows + i);
    if (entry.order.transposed) {
      const auto copy = stored_type == WeightType::kF32 ? copy_column<float> : copy_column<Half>;
      copy(entry.stored, matrix.inputs, row, &scratch[i * room]);
      rows[i] = &scratch[i * room];
    } else {
      rows[i] = data_of(entry.stored) + row * row_bytes;
    }
    if (converts) {
      decode_row(stored_type, rows[i], values);
      quantise_row(matrix.type, values, &scratch[i * room]);
      rows[i] = &scratch[i * room];
    }
  }
  pack_panel(matrix, panel, {rows.data(), count});
}

void Weights::load(ThreadPool& pool, const ProgressCallback& progress) {
  const StandardFloatMode float_mode;
  const auto by_type = bytes_by_type();
  const size_t total = std::accumulate(by_type.begin(), by_type.end(), size_t{0});
  panels_ = Memory(total, Memory::Pages::kHuge);

  // Each round gives every thread about a huge page to fill, then lets go of what was read.
  const size_t round_bytes = pool.threads() * (size_t{2} << 20);
  struct Part {
    const Entry* entry;
    size_t panel;
  };
  std::vector<Part> parts;
  std::vector<std::vector<std::byte>> scratch(pool.threads());
  size_t planned = 0;
  size_t done = 0;
  for (Entry& entry : matrices_) {
    Matrix& matrix = entry.linear.matrix;
    matrix.data = panels_.data() + planned;
    for (size_t panel = 0; panel < matrix.panels(); ++panel) {
      parts.push_back({&entry, panel});
      planned += matrix.panel_bytes();
      if (planned - done < round_bytes && planned < total) continue;
      pool.run(parts.size(), [&](size_t i, size_t thread) {
        load_panel(*parts[i].entry, parts[i].panel, scratch[thread]);
      });
      for (const auto& file : files_) file->release(file->bytes());
      parts.clear();
      done = planned;
      if (progress) progress({"loading", done, total, ProgressUnit::kBytes});
    }
  }
}

size_t Weights::bytes() const {
  const auto by_type = bytes_by_type();
  return std::accumulate(by_type.begin(), by_type.end(), other_bytes_);
}

size_t Weights::widest_input() const {
  size_t widest = 0;
  for (const Entry& entry : matrices_) widest = std::max(widest, entry.linear.matrix.inputs);
  return widest;
}

std::array<size_t, kWeightTypes.size()> Weights::bytes_by_type() const {
  std::array<size_t, kWeightTypes.size()> bytes{};
  for (const Entry& entry : matrices_) {
    bytes[static_cast<size_t>(entry.linear.matrix.type)] += entry.linear.matrix.bytes();
  }
  return bytes;
}

}  // namespace lockstep
