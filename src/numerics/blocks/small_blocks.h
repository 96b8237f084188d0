// The layouts of floats, and of the quantised types with one scale for a block.
#pragma once

#include <bit>

#include "numerics/blocks/interleaved.h"

namespace lockstep {

template <class T, size_t kRows>
struct FloatBlock {
  static constexpr size_t kValues = 1;

  T values[kRows];

  void set_row(size_t row, const FloatBlock<T, 1>& from) { values[row] = from.values[0]; }
};

// What the nibbles of IQ4_NL and IQ4_XS stand for, and, doubled, those of MXFP4.
using NibbleValues = std::array<int8_t, 16>;
inline constexpr NibbleValues kIQ4Values = {-127, -104, -83, -65, -49, -35, -22, -10,
                                            1,    13,   25,  38,  53,  69,  89,  113};
inline constexpr NibbleValues kFP4Values = {0, 1,  2,  3,  4,  6,  8,  12,
                                            0, -1, -2, -3, -4, -6, -8, -12};

// The table is held in two integers, since a GPU cannot index an array of the host's.
template <const NibbleValues& kValues>
LOCKSTEP_PORTABLE int value_of_nibble(int nibble) {
  constexpr auto kHalves = std::bit_cast<std::array<uint64_t, 2>>(kValues);
  return static_cast<int8_t>((nibble < 8 ? kHalves[0] : kHalves[1]) >> (nibble % 8 * 8));
}

// The fifth bits of 32 inputs. A file has them in order. A panel has input i in byte i % 4, where
// the rest of its bits will be.
template <size_t kRows>
struct FifthBits {
  Bytes<4, kRows> bytes;

  [[nodiscard]] LOCKSTEP_PORTABLE int at(size_t row, size_t i) const {
    return kRows == 1 ? field_at<1, 1>(bytes, row, i) : field_at<1, 4>(bytes, row, i);
  }
  void set_row(size_t row, const FifthBits<1>& from) {
    auto bits = std::bit_cast<uint32_t>(from.bytes.words[0][0]);
    const auto swap = [&](uint32_t mask, int distance) {
      const uint32_t differing = (bits ^ bits >> distance) & mask;
      bits ^= differing | differing << distance;
    };
    swap(0x22222222, 1);  // these four transpose 8 x 4 bits
    swap(0x0A0A0A0A, 3);
    swap(0x00CC00CC, 6);
    swap(0x0000F0F0, 12);
    bytes.words[0][row] = std::bit_cast<Quad>(bits);
  }
};

struct BlockOf32 {
  static constexpr size_t kValues = 32;
  static constexpr size_t kGroupValues = 32;
};

// How most of these blocks start: with a float16 scale, and in some a float16 minimum after it.
template <size_t kRows>
struct HalfScale : BlockOf32 {
  Half scales[kRows];

  [[nodiscard]] LOCKSTEP_PORTABLE float scale(size_t row, size_t /*i*/) const {
    return widen(scales[row]);
  }
};

template <size_t kRows>
struct ScaleAndMinimum : HalfScale<kRows> {
  Half minimums[kRows];

  [[nodiscard]] LOCKSTEP_PORTABLE float minimum(size_t row, size_t /*i*/) const {
    return widen(minimums[row]);
  }
};

template <size_t kRows>
struct Q8_0Block : HalfScale<kRows> {
  Bytes<32, kRows> quants;

  [[nodiscard]] LOCKSTEP_PORTABLE int quant(size_t row, size_t i) const {
    return static_cast<int8_t>(byte_at(quants, row, i));
  }
  void set_row(size_t row, const Q8_0Block<1>& from) {
    this->scales[row] = from.scales[0];
    quants.set_row(row, from.quants);
  }
};

template <size_t kRows>
struct Q4_0Block : HalfScale<kRows> {
  Bytes<16, kRows> nibbles;

  [[nodiscard]] LOCKSTEP_PORTABLE int quant(size_t row, size_t i) const {
    return field_at<4, 16>(nibbles, row, i) - 8;
  }
  void set_row(size_t row, const Q4_0Block<1>& from) {
    this->scales[row] = from.scales[0];
    nibbles.set_row(row, from.nibbles);
  }
};

template <size_t kRows>
struct IQ4_NLBlock : Q4_0Block<kRows> {
  [[nodiscard]] LOCKSTEP_PORTABLE int quant(size_t row, size_t i) const {
    return value_of_nibble<kIQ4Values>(field_at<4, 16>(this->nibbles, row, i));
  }
};

template <size_t kRows>
struct Q4_1Block : ScaleAndMinimum<kRows> {
  Bytes<16, kRows> nibbles;

  [[nodiscard]] LOCKSTEP_PORTABLE int quant(size_t row, size_t i) const {
    return field_at<4, 16>(nibbles, row, i);
  }
  void set_row(size_t row, const Q4_1Block<1>& from) {
    this->scales[row] = from.scales[0];
    this->minimums[row] = from.minimums[0];
    nibbles.set_row(row, from.nibbles);
  }
};

template <size_t kRows>
struct Q5_0Block : HalfScale<kRows> {
  FifthBits<kRows> high;
  Bytes<16, kRows> nibbles;

  [[nodiscard]] LOCKSTEP_PORTABLE int quant(size_t row, size_t i) const {
    return (field_at<4, 16>(nibbles, row, i) | high.at(row, i) << 4) - 16;
  }
  void set_row(size_t row, const Q5_0Block<1>& from) {
    this->scales[row] = from.scales[0];
    high.set_row(row, from.high);
    nibbles.set_row(row, from.nibbles);
  }
};

template <size_t kRows>
struct Q5_1Block : ScaleAndMinimum<kRows> {
  FifthBits<kRows> high;
  Bytes<16, kRows> nibbles;

  [[nodiscard]] LOCKSTEP_PORTABLE int quant(size_t row, size_t i) const {
    return field_at<4, 16>(nibbles, row, i) | high.at(row, i) << 4;
  }
  void set_row(size_t row, const Q5_1Block<1>& from) {
    this->scales[row] = from.scales[0];
    this->minimums[row] = from.minimums[0];
    high.set_row(row, from.high);
    nibbles.set_row(row, from.nibbles);
  }
};

template <size_t kRows>
struct MXFP4Block : BlockOf32 {
  uint8_t exponents[kRows];
  Bytes<16, kRows> nibbles;

  // 2^(exponent - 128), of which the two smallest are denormal.
  [[nodiscard]] LOCKSTEP_PORTABLE float scale(size_t row, size_t /*i*/) const {
    const uint32_t exponent = exponents[row];
    return std::bit_cast<float>(exponent < 2 ? 0x00200000u << exponent : (exponent - 1) << 23);
  }
  [[nodiscard]] LOCKSTEP_PORTABLE int quant(size_t row, size_t i) const {
    return value_of_nibble<kFP4Values>(field_at<4, 16>(nibbles, row, i));
  }
  void set_row(size_t row, const MXFP4Block<1>& from) {
    exponents[row] = from.exponents[0];
    nibbles.set_row(row, from.nibbles);
  }
};

// Nibbles with a scale and a zero point. No file has this layout; formats/int4_tensor.h makes it.
// `tops` has the scale's leading bits as a float32, and `tails` the zero point, below the three
// bits that a float16 has beyond a bfloat16.
template <size_t kInputs, class Top, size_t kRows>
struct Int4Block {
  static constexpr size_t kValues = kInputs;
  static constexpr size_t kGroupValues = 32;  // which the definition of a matmul needs

  std::array<uint8_t, sizeof(Top)> tops[kRows];
  uint8_t tails[kRows];
  Bytes<kValues / 2, kRows> nibbles;

  [[nodiscard]] LOCKSTEP_PORTABLE float scale(size_t row, size_t /*i*/) const {
    const auto top = std::bit_cast<uint32_t>(widen(std::bit_cast<Top>(tops[row])));
    return std::bit_cast<float>(top | (tails[row] & 0xE0u) << 8);
  }
  [[nodiscard]] LOCKSTEP_PORTABLE int quant(size_t row, size_t i) const {
    return field_at<4, 16>(nibbles, row, i) - (tails[row] & 15);
  }
  void set_row(size_t row, const Int4Block<kInputs, Top, 1>& from) {
    tops[row] = from.tops[0];
    tails[row] = from.tails[0];
    nibbles.set_row(row, from.nibbles);
  }
  // Unless Top is float, the scale must be a float16 or a bfloat16.
  void set_group(size_t row, float scale, uint32_t zero_point) {
    const auto bits = std::bit_cast<uint32_t>(scale);
    const uint32_t top = bits >> (32 - 8 * sizeof(Top));
    std::memcpy(&tops[row], &top, sizeof(Top));
    tails[row] = static_cast<uint8_t>((bits >> 8 & 0xE0) | zero_point);
  }
};

}  // namespace lockstep
