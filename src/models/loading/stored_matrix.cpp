#include "models/loading/stored_matrix.h"

#include <algorithm>
#include <cstring>

#include "formats/fp8_tensor.h"
#include "formats/int4_tensor.h"
#include "formats/mxfp4_checkpoint.h"
#include "numerics/weight_rows.h"

namespace lockstep {
namespace {

template <class T>
void copy_column(std::string_view stored, size_t inputs, size_t column, std::byte* row) {
  const size_t stride = stored.size() / inputs;
  for (size_t i = 0; i < inputs; ++i) {
    std::memcpy(row + i * sizeof(T), stored.data() + i * stride + column * sizeof(T), sizeof(T));
  }
}

}  // namespace

size_t RowOrder::stored_row(size_t output) const {
  if (!listed.empty()) return listed[output];
  if (alternating_rows > 0) return first + output + output / alternating_rows * alternating_rows;
  if (paired_head_width == 0) return first + output;
  const size_t i = output % paired_head_width;
  const size_t pairs = paired_head_width / 2;
  return first + output - i + i % pairs * 2 + i / pairs;
}

// Values along a column need not share their scales, so only plain floats keep their type.
WeightType row_type(const StoredTensor& stored, const RowOrder& order) {
  const bool reads_columns = order.takes_columns || (order.transposed && stored.fp8);
  const bool has_blocks = info_of(*stored.type).block_values > 1;
  return reads_columns && has_blocks ? WeightType::kF32 : *stored.type;
}

PanelRows StoredMatrix::read_columns(size_t panel, std::vector<std::byte>& scratch) const {
  const WeightType type = row_type(stored_, order_);
  const size_t value_bytes = stored_bytes(type, 1);
  const size_t room =
      std::max(matrix_.inputs * value_bytes, stored_bytes(matrix_.type, matrix_.inputs));
  const size_t first = panel * kPanelRows;
  PanelRows columns = {.count = std::min(kPanelRows, matrix_.outputs - first)};
  scratch.resize(std::max(scratch.size(), columns.count * room));

  const StoredMatrix part(stored_, {.first = order_.first},
                          {*stored_.type, matrix_.inputs, matrix_.outputs});
  std::vector<std::byte> part_scratch;
  std::vector<float> values(matrix_.outputs);
  PanelRows rows;
  for (size_t input = 0; input < matrix_.inputs; ++input) {
    if (input % kPanelRows == 0) rows = part.read(input / kPanelRows, part_scratch);
    const std::byte* row = rows.rows[input % kPanelRows];
    if (type != *stored_.type) {
      decode_row(*stored_.type, row, values);
      row = reinterpret_cast<const std::byte*>(values.data());
    }
    for (size_t i = 0; i < columns.count; ++i)
      std::memcpy(&scratch[i * room + input * value_bytes], row + (first + i) * value_bytes,
                  value_bytes);
  }

  values.resize(matrix_.inputs);
  for (size_t i = 0; i < columns.count; ++i) {
    columns.rows[i] = &scratch[i * room];
    if (matrix_.type == type && !matrix_.takes_bfloat) continue;
    decode_row(type, columns.rows[i], values);
    quantise_row(matrix_.type, values, &scratch[i * room]);
  }
  return columns;
}

PanelRows StoredMatrix::read(size_t panel, std::vector<std::byte>& scratch) const {
  if (order_.takes_columns) return read_columns(panel, scratch);
  const WeightType stored_type = row_type(stored_, order_);
  const size_t row_bytes = stored_bytes(stored_type, matrix_.inputs);
  const size_t room = std::max(row_bytes, stored_bytes(matrix_.type, matrix_.inputs));
  const size_t count = std::min(kPanelRows, matrix_.outputs - panel * kPanelRows);
  const bool converts = matrix_.type != stored_type || matrix_.takes_bfloat;
  const bool is_scattered = stored_.packed || stored_.fp8 || !stored_.exponents.empty();
  const bool is_gathered = is_scattered || order_.transposed;
  if (is_gathered || converts) scratch.resize(std::max(scratch.size(), count * room));
  std::vector<float> values(converts ? matrix_.inputs : 0);

  std::array<size_t, kPanelRows> numbers{};
  for (size_t i = 0; i < count; ++i) numbers[i] = order_.stored_row(panel * kPanelRows + i);
  if (stored_.packed) stored_.packed->read_rows({numbers.data(), count}, scratch.data());

  const auto* in_file = reinterpret_cast<const std::byte*>(stored_.bytes.data());
  std::array<const std::byte*, kPanelRows> rows{};
  for (size_t i = 0; i < count; ++i) {
    if (!stored_.exponents.empty()) {
      read_mxfp4_row(stored_, numbers[i], &scratch[i * room]);
    } else if (stored_.fp8) {
      const auto read_fp8 = order_.transposed ? read_fp8_column : read_fp8_row;
      read_fp8(stored_, numbers[i], &scratch[i * room]);
    } else if (order_.transposed && !stored_.packed) {
      const auto copy = stored_type == WeightType::kF32 ? copy_column<float> : copy_column<Half>;
      copy(stored_.bytes, matrix_.inputs, numbers[i], &scratch[i * room]);
    }
    rows[i] = is_gathered ? &scratch[i * room] : in_file + numbers[i] * row_bytes;
    if (converts) {
      decode_row(stored_type, rows[i], values);
      quantise_row(matrix_.type, values, &scratch[i * room]);
      rows[i] = &scratch[i * room];
    }
  }
  return {rows, count};
}

}  // namespace lockstep
