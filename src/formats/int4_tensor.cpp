#include "formats/int4_tensor.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "formats/stored_tensor.h"
#include "numerics/blocks.h"

namespace lockstep {

size_t NibbleTable::place_of_input(size_t input) const {
  return packing == Packing::kAlongInputs ? input / 8 * input_stride * 8 + input % 8
                                          : input * input_stride * 8;
}

size_t NibbleTable::place_of_output(size_t output) const {
  if (packing == Packing::kAlongInputs) return output * output_stride * 8;
  const size_t i = output % 8;
  return output / 8 * output_stride * 8 +
         (packing == Packing::kAlongOutputs ? i : i % 2 * 4 + i / 2);
}

bool Int4Tensor::sort_by_group(std::span<const uint32_t> groups) {
  std::vector<uint32_t> sorted(groups.begin(), groups.end());
  if (!std::is_sorted(groups.begin(), groups.end())) {
    order.resize(inputs);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](uint32_t input) { return groups[input]; });
    std::sort(sorted.begin(), sorted.end());
  }
  for (const WeightType candidate :
       {WeightType::kInt4By128, WeightType::kInt4By64, WeightType::kInt4By32}) {
    type = scale_type == WeightType::kF32 ? WeightType::kInt4Wide : candidate;
    const size_t block = info_of(type).block_values;
    block_groups.clear();
    bool fits = true;
    for (size_t first = 0; first < inputs; first += block) {
      block_groups.push_back(sorted[first]);
      fits &= sorted[first] == sorted[std::min(inputs, first + block) - 1];
    }
    if (fits) return true;
  }
  return false;
}

float Int4Tensor::scale(size_t group, size_t output) const {
  const size_t index = group * scale_group_stride + output * scale_output_stride;
  return scale_type == WeightType::kF16    ? widen(load_item<Half>(scales, index))
         : scale_type == WeightType::kBF16 ? widen(load_item<BFloat>(scales, index))
                                           : load_item<float>(scales, index);
}

uint32_t Int4Tensor::zero_point(size_t group, size_t output) const {
  if (zero_points == ZeroPoints::kEight) return 8;
  const size_t place = zeros.place_of_input(group) + zeros.place_of_output(output);
  if (zero_points == ZeroPoints::kPlusOneWithCarries) {
    return (load_item<uint32_t>(zeros.bytes, place / 8) + 0x11111111) >> (place % 8 * 4) & 15;
  }
  return (zeros.at(place) + (zero_points == ZeroPoints::kPlusOne ? 1 : 0)) & 15;
}

// Read a few inputs at a time for all outputs, since most files store outputs next to each other.
template <class Block>
void Int4Tensor::read_blocks(std::span<const size_t> outputs, Block* rows) const {
  LOCKSTEP_CHECK(outputs.size() <= kPanelRows);
  size_t output_places[kPanelRows];
  for (size_t r = 0; r < outputs.size(); ++r) output_places[r] = quants.place_of_output(outputs[r]);
  // Padding repeats the last input, which is harmless since its activations are zero.
  const auto place_of = [&](size_t column) {
    column = std::min(column, inputs - 1);
    return quants.place_of_input(order.empty() ? column : order[column]);
  };
  const NibbleTable table = quants;
  const size_t blocks = block_groups.size();
  for (size_t b = 0; b < blocks; ++b) {
    for (size_t r = 0; r < outputs.size(); ++r) {
      rows[r * blocks + b].set_group(0, scale(block_groups[b], outputs[r]),
                                     zero_point(block_groups[b], outputs[r]));
    }
    for (size_t word = 0; word < Block::kValues / 8; ++word) {
      const size_t first = b * Block::kValues + word / 4 * 32 + word % 4 * 4;
      size_t places[8];  // of the word's nibbles, from the lowest
      for (size_t i = 0; i < 8; ++i) places[i] = place_of(first + i / 2 + i % 2 * 16);
      for (size_t r = 0; r < outputs.size(); ++r) {
        uint32_t bits = 0;
#pragma GCC unroll 8
        for (size_t i = 0; i < 8; ++i)
          bits |= uint32_t{table.at(places[i] + output_places[r])} << (4 * i);
        rows[r * blocks + b].nibbles.words[word][0] = std::bit_cast<Quad>(bits);
      }
    }
  }
}

void Int4Tensor::read_rows(std::span<const size_t> outputs, std::byte* rows) const {
  visit_weight_type(type, [&]<class Stored, class Panel>(Layouts<Stored, Panel>) {
    if constexpr (requires { &Stored::tails; })
      read_blocks(outputs, reinterpret_cast<Stored*>(rows));
  });
}

}  // namespace lockstep
