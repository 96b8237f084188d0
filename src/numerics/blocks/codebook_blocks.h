// The layouts of the IQ1, IQ2 and IQ3 types, whose blocks hold indices into a codebook.
//
// Each block gives the index of its nth entry, the signs of its nth eight inputs, and the bits of
// its nth group's scale. CodebookBlock makes weights of those.
#pragma once

#include <bit>

#include "numerics/blocks/codebooks.h"
#include "numerics/blocks/super_blocks.h"

namespace lockstep {

// The quant of each level, with its sign bit clear and then set. An IQ1 weight is -1, 0 or 1, which
// its sign moves up or down by an eighth, so its quants count eighths.
inline constexpr NibbleValues kIQ1Values = {-7, -9, 1, -1, 9, 7};
inline constexpr NibbleValues kIQ2Values = {8, -8, 25, -25, 43, -43};
inline constexpr NibbleValues kIQ3_XXSValues = {4,  -4,  12, -12, 20, -20, 28, -28,
                                                36, -36, 44, -44, 52, -52, 62, -62};
inline constexpr NibbleValues kIQ3_SValues = {1, -1, 3,  -3,  5,  -5,  7,  -7,
                                              9, -9, 11, -11, 13, -13, 15, -15};

// The table is local, since a GPU cannot index an array of the host's.
template <const Codebook& kBook>
LOCKSTEP_PORTABLE uint32_t codebook_entry(uint32_t index) {
  static constexpr auto kEntries = entries_of<kBook.entries>(kBook);
  return kEntries[index];
}

// A group's scale is the block's, times an odd number, over kDivisor. All such products are exact.
template <class Block, const Codebook& kBook, const NibbleValues& kQuants, size_t kGroup,
          int kDivisor>
// NOLINTNEXTLINE(bugprone-crtp-constructor-accessibility): a block is plain bytes from a file.
struct CodebookBlock : SuperBlock<kGroup> {
  static constexpr const Codebook& kCodebook = kBook;
  static constexpr const NibbleValues& kQuantValues = kQuants;
  static constexpr size_t kEntryValues = kBook.width;
  static constexpr uint32_t kLevelMask = kBook.levels > 4 ? 7 : 3;
  static constexpr float kScaleUnit = 1.0f / kDivisor;

  [[nodiscard]] LOCKSTEP_PORTABLE const Block& fields() const {
    return static_cast<const Block&>(*this);
  }
  [[nodiscard]] LOCKSTEP_PORTABLE Half block_scale(size_t row) const {
    return fields().scales[row];
  }
  [[nodiscard]] LOCKSTEP_PORTABLE float scale(size_t row, size_t i) const {
    const auto odd = static_cast<float>(2 * fields().scale_bits(row, i / kGroup) + 1);
    return widen(fields().block_scale(row)) * kScaleUnit * odd;
  }
  [[nodiscard]] LOCKSTEP_PORTABLE int quant(size_t row, size_t i) const {
    const uint32_t entry = codebook_entry<kBook>(fields().index(row, i / kEntryValues));
    const uint32_t level = entry >> level_position(kEntryValues, i % kEntryValues) & kLevelMask;
    const uint32_t sign = fields().signs(row, i / 8) >> i % 8 & 1;
    return value_of_nibble<kQuants>(static_cast<int>(2 * level + sign));
  }
};

template <class Block>
concept HasCodebook = requires {
  Block::kEntryValues;
};

// The little-endian number in bytes 2n and 2n + 1.
template <size_t kWords, size_t kRows>
LOCKSTEP_PORTABLE uint32_t uint16_at(const Interleaved<Quad, kWords, kRows>& bytes, size_t row,
                                     size_t n) {
  return byte_at(bytes, row, 2 * n) | uint32_t{byte_at(bytes, row, 2 * n + 1)} << 8;
}

// Where only seven signs of eight are stored, the last makes the number of negative ones even.
LOCKSTEP_PORTABLE uint32_t with_eighth_sign(uint32_t seven) {
  return seven | (0x6996u >> ((seven ^ seven >> 4) & 15) & 1) << 7;
}

// The XXS types have a word for each 32 inputs, with four times seven signs and then the scale.
LOCKSTEP_PORTABLE uint32_t signs_in_word(Quad word, size_t n) {
  return with_eighth_sign(std::bit_cast<uint32_t>(word) >> 7 * n & 127);
}

template <size_t kRows>
struct IQ3_SBlock : CodebookBlock<IQ3_SBlock<kRows>, kIQ3_SCodebook, kIQ3_SValues, 32, 1> {
  Half scales[kRows];
  Bytes<64, kRows> low;
  Bytes<8, kRows> high;
  Bytes<32, kRows> sign_bits;
  Bytes<4, kRows> groups;

  [[nodiscard]] LOCKSTEP_PORTABLE uint32_t index(size_t row, size_t n) const {
    return byte_at(low, row, n) | field_at<1, 1>(high, row, n) << 8;
  }
  [[nodiscard]] LOCKSTEP_PORTABLE uint32_t signs(size_t row, size_t n) const {
    return byte_at(sign_bits, row, n);
  }
  [[nodiscard]] LOCKSTEP_PORTABLE uint32_t scale_bits(size_t row, size_t n) const {
    return field_at<4, 1>(groups, row, n);
  }
  void set_row(size_t row, const IQ3_SBlock<1>& from) {
    scales[row] = from.scales[0];
    low.set_row(row, from.low);
    high.set_row(row, from.high);
    sign_bits.set_row(row, from.sign_bits);
    groups.set_row(row, from.groups);
  }
};

template <size_t kRows>
struct IQ3_XXSBlock : CodebookBlock<IQ3_XXSBlock<kRows>, kIQ3_XXSCodebook, kIQ3_XXSValues, 32, 4> {
  Half scales[kRows];
  Bytes<64, kRows> indices;
  Bytes<32, kRows> groups;

  [[nodiscard]] LOCKSTEP_PORTABLE uint32_t index(size_t row, size_t n) const {
    return byte_at(indices, row, n);
  }
  [[nodiscard]] LOCKSTEP_PORTABLE uint32_t signs(size_t row, size_t n) const {
    return signs_in_word(groups.words[n / 4][row], n % 4);
  }
  [[nodiscard]] LOCKSTEP_PORTABLE uint32_t scale_bits(size_t row, size_t n) const {
    return groups.words[n][row][3] >> 4;
  }
  void set_row(size_t row, const IQ3_XXSBlock<1>& from) {
    scales[row] = from.scales[0];
    indices.set_row(row, from.indices);
    groups.set_row(row, from.groups);
  }
};

template <size_t kRows>
struct IQ2_SBlock : CodebookBlock<IQ2_SBlock<kRows>, kIQ2_SCodebook, kIQ2Values, 16, 8> {
  Half scales[kRows];
  Bytes<32, kRows> low;
  Bytes<32, kRows> sign_bits;
  Bytes<8, kRows> high;
  Bytes<8, kRows> groups;

  [[nodiscard]] LOCKSTEP_PORTABLE uint32_t index(size_t row, size_t n) const {
    return byte_at(low, row, n) | field_at<2, 1>(high, row, n) << 8;
  }
  [[nodiscard]] LOCKSTEP_PORTABLE uint32_t signs(size_t row, size_t n) const {
    return byte_at(sign_bits, row, n);
  }
  [[nodiscard]] LOCKSTEP_PORTABLE uint32_t scale_bits(size_t row, size_t n) const {
    return field_at<4, 1>(groups, row, n);
  }
  void set_row(size_t row, const IQ2_SBlock<1>& from) {
    scales[row] = from.scales[0];
    low.set_row(row, from.low);
    sign_bits.set_row(row, from.sign_bits);
    high.set_row(row, from.high);
    groups.set_row(row, from.groups);
  }
};

template <size_t kRows>
struct IQ2_XSBlock : CodebookBlock<IQ2_XSBlock<kRows>, kIQ2_XSCodebook, kIQ2Values, 16, 8> {
  Half scales[kRows];
  Bytes<64, kRows> codes;  // each has nine bits of index below seven signs
  Bytes<8, kRows> groups;

  [[nodiscard]] LOCKSTEP_PORTABLE uint32_t index(size_t row, size_t n) const {
    return uint16_at(codes, row, n) & 511;
  }
  [[nodiscard]] LOCKSTEP_PORTABLE uint32_t signs(size_t row, size_t n) const {
    return with_eighth_sign(uint16_at(codes, row, n) >> 9);
  }
  [[nodiscard]] LOCKSTEP_PORTABLE uint32_t scale_bits(size_t row, size_t n) const {
    return field_at<4, 1>(groups, row, n);
  }
  void set_row(size_t row, const IQ2_XSBlock<1>& from) {
    scales[row] = from.scales[0];
    codes.set_row(row, from.codes);
    groups.set_row(row, from.groups);
  }
};

template <size_t kRows>
struct IQ2_XXSBlock : CodebookBlock<IQ2_XXSBlock<kRows>, kIQ2_XXSCodebook, kIQ2Values, 32, 8> {
  Half scales[kRows];
  Bytes<64, kRows> groups;  // each has a word of indices, and one of signs and scale

  [[nodiscard]] LOCKSTEP_PORTABLE uint32_t index(size_t row, size_t n) const {
    return groups.words[n / 4 * 2][row][n % 4];
  }
  [[nodiscard]] LOCKSTEP_PORTABLE uint32_t signs(size_t row, size_t n) const {
    return signs_in_word(groups.words[n / 4 * 2 + 1][row], n % 4);
  }
  [[nodiscard]] LOCKSTEP_PORTABLE uint32_t scale_bits(size_t row, size_t n) const {
    return groups.words[2 * n + 1][row][3] >> 4;
  }
  void set_row(size_t row, const IQ2_XXSBlock<1>& from) {
    scales[row] = from.scales[0];
    groups.set_row(row, from.groups);
  }
};

template <size_t kRows>
struct IQ1_SBlock : CodebookBlock<IQ1_SBlock<kRows>, kIQ1Codebook, kIQ1Values, 32, 8> {
  Half scales[kRows];
  Bytes<32, kRows> low;
  Bytes<16, kRows> groups;  // each has three high bits of four indices, three of scale, and a sign

  [[nodiscard]] LOCKSTEP_PORTABLE uint32_t index(size_t row, size_t n) const {
    return byte_at(low, row, n) | (uint16_at(groups, row, n / 4) >> n % 4 * 3 & 7) << 8;
  }
  [[nodiscard]] LOCKSTEP_PORTABLE uint32_t signs(size_t row, size_t n) const {
    return (uint16_at(groups, row, n / 4) >> 15) * 255;
  }
  [[nodiscard]] LOCKSTEP_PORTABLE uint32_t scale_bits(size_t row, size_t n) const {
    return uint16_at(groups, row, n) >> 12 & 7;
  }
  void set_row(size_t row, const IQ1_SBlock<1>& from) {
    scales[row] = from.scales[0];
    low.set_row(row, from.low);
    groups.set_row(row, from.groups);
  }
};

template <size_t kRows>
struct IQ1_MBlock : CodebookBlock<IQ1_MBlock<kRows>, kIQ1Codebook, kIQ1Values, 16, 8> {
  Bytes<32, kRows> low;
  Bytes<16, kRows> high;   // a nibble has three bits of an index below a sign
  Bytes<8, kRows> groups;  // 16 bits have four groups' scales below a nibble of the block's

  [[nodiscard]] LOCKSTEP_PORTABLE uint32_t index(size_t row, size_t n) const {
    return byte_at(low, row, n) | (field_at<4, 1>(high, row, n) & 7) << 8;
  }
  [[nodiscard]] LOCKSTEP_PORTABLE uint32_t signs(size_t row, size_t n) const {
    return (field_at<4, 1>(high, row, n) >> 3) * 255;
  }
  [[nodiscard]] LOCKSTEP_PORTABLE uint32_t scale_bits(size_t row, size_t n) const {
    return uint16_at(groups, row, n / 4) >> n % 4 * 3 & 7;
  }
  [[nodiscard]] LOCKSTEP_PORTABLE Half block_scale(size_t row) const {
    uint32_t bits = 0;
    for (size_t n = 0; n < 4; ++n) bits |= uint16_at(groups, row, n) >> 12 << 4 * n;
    return static_cast<Half>(bits);
  }
  void set_block_scale(size_t row, Half scale) {
    for (size_t n = 0; n < 4; ++n) {
      uint8_t& byte = groups.words[n / 2][row][n % 2 * 2 + 1];
      byte = static_cast<uint8_t>((byte & 15) | static_cast<uint32_t>(scale) >> 4 * n << 4);
    }
  }
  void set_row(size_t row, const IQ1_MBlock<1>& from) {
    low.set_row(row, from.low);
    high.set_row(row, from.high);
    groups.set_row(row, from.groups);
  }
};

}  // namespace lockstep
