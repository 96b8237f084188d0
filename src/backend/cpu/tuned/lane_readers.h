// Reading each quantised type's blocks with an output in each lane, from `row` on.
//
// read_weights gives the inputs from 4 * quad on, as a Dot of the block's kRangeOf takes them.
// read_scales and read_minimums give those of a group.
#pragma once

#include "backend/cpu/tuned/slab.h"

namespace lockstep::LOCKSTEP_ISA {

template <template <size_t> class Block>
using InPanel = Block<kPanelRows>;
template <template <size_t> class Block>
using InStrip = Block<kStripRows>;

template <class Block>
inline constexpr Range kRangeOf = Range::kByte;
template <class Block>
inline constexpr SlabKind kKindOf = {kRangeOf<Block>, kBlockValues / Block::kGroupValues,
                                     HasMinimum<Block>};
template <class Block>
inline constexpr size_t kSlabsOf = Block::kValues / kBlockValues;

inline constexpr hn::Repartition<uint8_t, IntTag> kLaneBytes;

HWY_INLINE Ints each_byte(uint32_t byte) {
  return broadcast_word(static_cast<int32_t>(byte * 0x01010101));
}

template <size_t kWords, size_t kRows>
HWY_INLINE Ints word_of(const Interleaved<Quad, kWords, kRows>& bytes, size_t word, size_t row) {
  return hn::BitCast(
      kInts, hn::LoadU(kLaneBytes, reinterpret_cast<const uint8_t*>(&bytes.words[word][row])));
}

template <class T>
HWY_INLINE Ints load_unsigned(const T* at) {
  return hn::PromoteTo(kInts, hn::LoadU(hn::Rebind<T, IntTag>(), at));
}

// Moves bit `from` to bit `to`, and keeps what is then under `mask`.
HWY_INLINE Ints move_bits(Ints words, size_t from, size_t to, Ints mask) {
  if (from > to) words = hn::ShiftRightSame(words, static_cast<int>(from - to));
  if (from < to) words = hn::ShiftLeftSame(words, static_cast<int>(to - from));
  return hn::And(words, mask);
}

// field_at for four fields, each at bit `to` of its byte.
template <size_t kBits, size_t kRun, size_t kWords, size_t kRows>
HWY_INLINE Ints fields(const Interleaved<Quad, kWords, kRows>& bytes, size_t quad, size_t row,
                       size_t to = 0) {
  constexpr size_t kInByte = 8 / kBits;
  constexpr size_t kRunQuads = kRun / 4;
  const size_t run = quad / kRunQuads;
  const Ints words = word_of(bytes, run / kInByte * kRunQuads + quad % kRunQuads, row);
  return move_bits(words, run % kInByte * kBits, to, each_byte(((1u << kBits) - 1) << to));
}

// `count` bits from bit `shift` of byte `index`, at bit `to` of the lane.
template <size_t kWords, size_t kRows>
HWY_INLINE Ints bits_of(const Interleaved<Quad, kWords, kRows>& bytes, size_t index, size_t row,
                        size_t shift, size_t count, size_t to = 0) {
  return move_bits(word_of(bytes, index / 4, row), index % 4 * 8 + shift, to,
                   broadcast_word(((1 << count) - 1) << to));
}

HWY_INLINE Floats times(Floats scales, Ints factors) {
  return hn::Mul(scales, hn::ConvertTo(kFloats, factors));
}

// Each nibble's value, plus the zero point.
template <const NibbleValues& kValues, int kZeroPoint>
HWY_INLINE Ints look_up(Ints nibbles) {
  static constexpr auto kTable = [] {
    struct alignas(16) {
      uint8_t bytes[16];
    } table{};
    for (size_t i = 0; i < 16; ++i) table.bytes[i] = static_cast<uint8_t>(kValues[i] + kZeroPoint);
    return table;
  }();
  return hn::TableLookupBytes(hn::LoadDup128(kLaneBytes, kTable.bytes), nibbles);
}

// An unpacked slab reads like a block.
HWY_INLINE Ints read_weights(const Slab& slab, size_t quad, size_t row) {
  return hn::Load(kInts, &slab.quads[quad][row]);
}
HWY_INLINE Floats read_scales(const Slab& slab, size_t group, size_t row) {
  return load(&slab.scales[group][row]);
}
HWY_INLINE Floats read_minimums(const Slab& slab, size_t group, size_t row) {
  return load(&slab.minimums[group][row]);
}

// These two serve every type whose blocks have one float16 of each.
template <class Block>
requires(Block::kValues == Block::kGroupValues && requires { &Block::scales; }) HWY_INLINE Floats
    read_scales(const Block& block, size_t /*group*/, size_t row) {
  return load(&block.scales[row]);
}
template <class Block>
requires(Block::kValues == Block::kGroupValues) HWY_INLINE Floats
    read_minimums(const Block& block, size_t /*group*/, size_t row) {
  return load(&block.minimums[row]);
}

HWY_INLINE Ints read_weights(const InPanel<Q8_0Block>& block, size_t quad, size_t row) {
  return with_zero_point(word_of(block.quants, quad, row));
}

template <>
inline constexpr Range kRangeOf<InPanel<Q4_0Block>> = Range::kAround8;
HWY_INLINE Ints read_weights(const InPanel<Q4_0Block>& block, size_t quad, size_t row) {
  return fields<4, 16>(block.nibbles, quad, row);
}

template <>
inline constexpr Range kRangeOf<InPanel<Q4_1Block>> = Range::kUpTo15;
HWY_INLINE Ints read_weights(const InPanel<Q4_1Block>& block, size_t quad, size_t row) {
  return fields<4, 16>(block.nibbles, quad, row);
}

template <>
inline constexpr Range kRangeOf<InPanel<Q5_0Block>> = Range::kAround16;
template <>
inline constexpr Range kRangeOf<InPanel<Q5_1Block>> = Range::kUpTo31;
template <class Block>
requires std::is_same_v<decltype(Block::high), FifthBits<kPanelRows>> HWY_INLINE Ints
read_weights(const Block& block, size_t quad, size_t row) {
  return hn::Or(fields<4, 16>(block.nibbles, quad, row),
                fields<1, 4>(block.high.bytes, quad, row, 4));
}

HWY_INLINE Ints read_weights(const InPanel<IQ4_NLBlock>& block, size_t quad, size_t row) {
  return look_up<kIQ4Values, kByteZeroPoint>(fields<4, 16>(block.nibbles, quad, row));
}

template <>
inline constexpr Range kRangeOf<InPanel<MXFP4Block>> = Range::kAround16;
HWY_INLINE Ints read_weights(const InPanel<MXFP4Block>& block, size_t quad, size_t row) {
  return look_up<kFP4Values, 16>(fields<4, 16>(block.nibbles, quad, row));
}
HWY_INLINE Floats read_scales(const InPanel<MXFP4Block>& block, size_t /*group*/, size_t row) {
  const Ints exponents = load_unsigned(&block.exponents[row]);
  const Ints one = broadcast_word(1);
  const Ints denormal = hn::ShiftLeft<21>(hn::Add(hn::Min(exponents, one), one));
  return hn::BitCast(kFloats, hn::Max(hn::ShiftLeft<23>(hn::Sub(exponents, one)), denormal));
}

template <>
inline constexpr Range kRangeOf<InPanel<NVFP4Block>> = Range::kAround32;
HWY_INLINE Ints read_weights(const InPanel<NVFP4Block>& block, size_t quad, size_t row) {
  return look_up<kFP4Values, 32>(fields<4, 8>(block.nibbles, quad, row));
}
HWY_INLINE Floats read_scales(const InPanel<NVFP4Block>& block, size_t group, size_t row) {
  const auto codes = hn::LoadU(hn::Rebind<uint8_t, IntTag>(), &block.group_scales[group][row]);
  const auto bits = hn::ShiftLeft<7>(hn::PromoteTo(hn::Rebind<uint16_t, IntTag>(), codes));
  return hn::PromoteTo(kFloats, hn::BitCast(hn::Rebind<hwy::float16_t, IntTag>(), bits));
}

template <size_t kInputs, class Top>
inline constexpr Range kRangeOf<Int4Block<kInputs, Top, kPanelRows>> = Range::kAround16;
template <size_t kInputs, class Top>
HWY_INLINE Ints read_weights(const Int4Block<kInputs, Top, kPanelRows>& block, size_t quad,
                             size_t row) {
  const Ints zero_points = hn::And(load_unsigned(&block.tails[row]), broadcast_word(15));
  const Ints lift = hn::Mul(hn::Sub(broadcast_word(16), zero_points), each_byte(1));
  return hn::Add(fields<4, 16>(block.nibbles, quad, row), lift);
}
template <size_t kInputs, class Top>
HWY_INLINE Floats read_scales(const Int4Block<kInputs, Top, kPanelRows>& block, size_t /*group*/,
                              size_t row) {
  const Ints tails = move_bits(load_unsigned(&block.tails[row]), 5, 13, broadcast_word(0xE000));
  return hn::Or(load(reinterpret_cast<const Top*>(&block.tops[row])), hn::BitCast(kFloats, tails));
}

template <>
inline constexpr Range kRangeOf<Strips<Q2_KBlock>> = Range::kUpTo15;
HWY_INLINE Ints read_weights(const InStrip<Q2_KBlock>& block, size_t quad, size_t row) {
  return fields<2, 32>(block.quants, quad, row);
}
HWY_INLINE Floats read_scales(const InStrip<Q2_KBlock>& block, size_t group, size_t row) {
  return times(load(&block.scales[row]), bits_of(block.groups, group, row, 0, 4));
}
HWY_INLINE Floats read_minimums(const InStrip<Q2_KBlock>& block, size_t group, size_t row) {
  return times(hn::Neg(load(&block.minimums[row])), bits_of(block.groups, group, row, 4, 4));
}

template <>
inline constexpr Range kRangeOf<Strips<Q3_KBlock>> = Range::kAround32;
HWY_INLINE Ints read_weights(const InStrip<Q3_KBlock>& block, size_t quad, size_t row) {
  const Ints bits =
      hn::Or(fields<2, 32>(block.low, quad, row), fields<1, 32>(block.high, quad, row, 2));
  return hn::Add(bits, each_byte(32 - 4));
}
HWY_INLINE Floats read_scales(const InStrip<Q3_KBlock>& block, size_t group, size_t row) {
  const Ints bits = hn::Or(bits_of(block.low_scales, group % 8, row, group / 8 * 4, 4),
                           bits_of(block.high_scales, group % 4, row, group / 4 * 2, 2, 4));
  return times(load(&block.scales[row]), hn::Sub(bits, broadcast_word(32)));
}

HWY_INLINE Ints six_bits(const InStrip<SixBitGroups>& block, size_t group, size_t row,
                         size_t word) {
  if (group < 4) return bits_of(block.groups, 4 * word + group, row, 0, 6);
  return hn::Or(bits_of(block.groups, 8 + group % 4, row, 4 * word, 4),
                bits_of(block.groups, 4 * word + group % 4, row, 6, 2, 4));
}
HWY_INLINE Floats read_scales(const InStrip<SixBitGroups>& block, size_t group, size_t row) {
  return times(load(&block.scales[row]), six_bits(block, group, row, 0));
}
HWY_INLINE Floats read_minimums(const InStrip<SixBitGroups>& block, size_t group, size_t row) {
  return times(hn::Neg(load(&block.minimums[row])), six_bits(block, group, row, 1));
}

template <>
inline constexpr Range kRangeOf<Strips<Q4_KBlock>> = Range::kUpTo15;
HWY_INLINE Ints read_weights(const InStrip<Q4_KBlock>& block, size_t quad, size_t row) {
  return fields<4, 32>(block.nibbles, quad, row);
}

template <>
inline constexpr Range kRangeOf<Strips<Q5_KBlock>> = Range::kUpTo31;
HWY_INLINE Ints read_weights(const InStrip<Q5_KBlock>& block, size_t quad, size_t row) {
  return hn::Or(fields<4, 32>(block.nibbles, quad, row), fields<1, 32>(block.high, quad, row, 4));
}

template <>
inline constexpr Range kRangeOf<Strips<Q6_KBlock>> = Range::kAround32;
HWY_INLINE Ints read_weights(const InStrip<Q6_KBlock>& block, size_t quad, size_t row) {
  return hn::Or(fields<4, 64>(block.low, quad, row), fields<2, 32>(block.high, quad, row, 4));
}
HWY_INLINE Floats read_scales(const InStrip<Q6_KBlock>& block, size_t group, size_t row) {
  const Ints on_top = hn::ShiftLeftSame(word_of(block.groups, group / 4, row),
                                        static_cast<int>(24 - group % 4 * 8));
  return times(load(&block.scales[row]), hn::ShiftRight<24>(on_top));
}

HWY_INLINE Ints read_weights(const InStrip<IQ4_XSBlock>& block, size_t quad, size_t row) {
  return look_up<kIQ4Values, kByteZeroPoint>(fields<4, 16>(block.nibbles, quad, row));
}
HWY_INLINE Floats read_scales(const InStrip<IQ4_XSBlock>& block, size_t group, size_t row) {
  const Ints high =
      move_bits(load_unsigned(&block.high_scales[row]), 2 * group, 4, broadcast_word(0x30));
  const Ints bits = hn::Or(bits_of(block.low_scales, group / 2, row, group % 2 * 4, 4), high);
  return times(load(&block.scales[row]), hn::Sub(bits, broadcast_word(32)));
}

template <class Block>
inline constexpr bool kHasStrips = requires {
  &Block::strips;
};

// Calls `work(what the readers take, the row within it)`, for a row of a panel's block.
template <class Block, class Work>
HWY_INLINE void with_row(const Block& block, size_t row, const Work& work) {
  if constexpr (kHasStrips<Block>) {
    work(block.strips[row / kStripRows], row % kStripRows);
  } else {
    work(block, row);
  }
}

}  // namespace lockstep::LOCKSTEP_ISA
