// A tensor of E4M3 values, with a scale for each block of rows and columns. It is one matrix, or a
// stack of them. A scale for each row, or one for all, is a block of another shape.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "formats/stored_tensor.h"

namespace lockstep {

struct Fp8Tensor {
  enum class ScaleType { kF32, kF16, kBF16, kPowerOfTwo };

  std::string name;
  std::string_view codes;
  size_t rows;  // of one matrix
  size_t columns;
  size_t block_rows;
  size_t block_columns;     // all of them, or a multiple of 32
  std::string_view scales;  // [matrix][block of rows][block of columns]
  ScaleType scale_type;

  [[nodiscard]] WeightType type() const;

  // Rows are counted through all the matrices. These raise kCorrupt for a weight or a scale that is
  // not finite.
  [[nodiscard]] float scale(size_t row, size_t column) const;
  [[nodiscard]] float weight(size_t row, size_t column) const;
};

// These take a tensor that has `fp8`. Its bytes may have been narrowed to some of its rows.

// Writes a row as the blocks of its type().
void read_fp8_row(const StoredTensor& tensor, size_t row, std::byte* blocks);
// Writes float32 values, since those along a column need not share their scales.
void read_fp8_column(const StoredTensor& tensor, size_t column, std::byte* floats);
void decode_fp8_tensor(const StoredTensor& tensor, std::span<float> values);

}  // namespace lockstep
