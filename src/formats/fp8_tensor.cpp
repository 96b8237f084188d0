#include "formats/fp8_tensor.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/integers.h"
#include "numerics/blocks/fp8_block.h"

namespace lockstep {
namespace {

float widen_scale(const Fp8Tensor& tensor, size_t index) {
  using enum Fp8Tensor::ScaleType;
  if (tensor.scale_type == kF32) return load_item<float>(tensor.scales, index);
  if (tensor.scale_type == kF16) return widen(load_item<Half>(tensor.scales, index));
  if (tensor.scale_type == kBF16) return widen(load_item<BFloat>(tensor.scales, index));
  // 2^(exponent - 127), of which the smallest is denormal. 255 stands for NaN, and gives infinity.
  const uint32_t exponent = load_item<uint8_t>(tensor.scales, index);
  return exponent == 0 ? 0x1p-127f : std::bit_cast<float>(exponent << 23);
}

[[noreturn]] void refuse_nan_code(const Fp8Tensor& tensor, size_t row) {
  fail(ErrorKind::kCorrupt, "tensor {} has a NaN in row {}; download or quantise it again",
       excerpt(tensor.name), row);
}

// The last block is padded with zeros.
template <class Block>
void read_fp8_blocks(const Fp8Tensor& tensor, size_t row, std::byte* blocks) {
  const char* codes = tensor.codes.data() + row * tensor.columns;
  for (size_t first = 0; first < tensor.columns; first += Block::kValues, blocks += sizeof(Block)) {
    Block block = {{tensor.scale(row, first)}, {}};
    std::memcpy(&block.codes, codes + first, std::min(Block::kValues, tensor.columns - first));
    uint8_t nans = 0;
    for (const auto& [code] : block.codes.words) nans += is_e4m3_nan(code) ? 1 : 0;
    if (nans > 0) refuse_nan_code(tensor, row);
    std::memcpy(blocks, &block, sizeof block);
  }
}

size_t first_fp8_row(const StoredTensor& tensor) {
  return static_cast<size_t>(tensor.bytes.data() - tensor.fp8->codes.data()) / tensor.fp8->columns;
}

}  // namespace

WeightType Fp8Tensor::type() const {
  const bool has_long_blocks = block_columns == columns || block_columns % 128 == 0;
  const bool long_is_smaller =
      stored_bytes(WeightType::kFp8By128, columns) < stored_bytes(WeightType::kFp8By32, columns);
  return has_long_blocks && long_is_smaller ? WeightType::kFp8By128 : WeightType::kFp8By32;
}

float Fp8Tensor::scale(size_t row, size_t column) const {
  const size_t block_row = row / rows * divide_up(rows, block_rows) + row % rows / block_rows;
  const float found =
      widen_scale(*this, block_row * divide_up(columns, block_columns) + column / block_columns);
  if (!std::isfinite(found * kLargestE4M3)) {
    fail(ErrorKind::kCorrupt,
         "tensor {} has the scale {} in row {}, so its weights are not finite; download or "
         "quantise it again",
         excerpt(name), found, row);
  }
  return found;
}

float Fp8Tensor::weight(size_t row, size_t column) const {
  const auto code = static_cast<uint8_t>(codes[row * columns + column]);
  if (is_e4m3_nan(code)) refuse_nan_code(*this, row);
  return widen_e4m3(code) * scale(row, column);
}

void read_fp8_row(const StoredTensor& tensor, size_t row, std::byte* blocks) {
  const Fp8Tensor& fp8 = *tensor.fp8;
  row += first_fp8_row(tensor);
  if (fp8.type() == WeightType::kFp8By32) return read_fp8_blocks<Fp8Block<32, 1>>(fp8, row, blocks);
  read_fp8_blocks<Fp8Block<128, 1>>(fp8, row, blocks);
}

void read_fp8_column(const StoredTensor& tensor, size_t column, std::byte* floats) {
  const size_t first = first_fp8_row(tensor);
  for (size_t row = 0; row < tensor.bytes.size() / tensor.fp8->columns; ++row) {
    const float weight = tensor.fp8->weight(first + row, column);
    std::memcpy(floats + row * sizeof weight, &weight, sizeof weight);
  }
}

void decode_fp8_tensor(const StoredTensor& tensor, std::span<float> values) {
  const size_t columns = tensor.fp8->columns;
  const size_t first = first_fp8_row(tensor);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = tensor.fp8->weight(first + i / columns, i % columns);
}

}  // namespace lockstep
