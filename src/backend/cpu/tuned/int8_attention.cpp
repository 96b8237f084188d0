// Attention in integers over one segment, for a few queries at a time: scores with a key in each
// lane, then weights rounded to bytes, then outputs with a value's element in each lane.
#include "numerics/int8_attention.h"

#include "backend/cpu/tuned/byte_dot.h"
#include "backend/cpu/tuned/segment.h"
#include "backend/cpu/tuned/tuned.h"

namespace lockstep::LOCKSTEP_ISA {
namespace {

using ByteDot = Dot<Range::kByte>;
constexpr size_t kTileQueries = kDotTokens<Range::kByte>;
constexpr size_t kTileSums = kDotSums<Range::kByte>;
constexpr size_t kTileQuads = kTileKeys / 4;

// One query's rounded weights, for one part of the head.
struct Levels {
  alignas(16) int8_t levels[kSegmentKeys];
  float scale;
};

// A few queries wait for memory. Keys and values have the same size, so while they read the keys
// they ask for the values, and while they read the values, for the keys of the next segment.
struct Lookahead {
  const SegmentTiles& next;
  CacheLevel level;
};

// Where the values of some elements lie: [tile][quad of keys][element][key in the quad].
struct ValueTiles {
  const SegmentTiles& tiles;
  size_t offset;
  size_t quad_bytes;
  const Lookahead& ahead;
};

HWY_INLINE Ints load_quads(const std::byte* at) {
  return hn::BitCast(kInts,
                     hn::LoadU(hn::Repartition<uint8_t, IntTag>(), array_at<uint8_t>(at, 0)));
}

// The tiles that any of the queries sees.
HWY_INLINE KeyRange whole_tiles(const SegmentQuery* queries, size_t count) {
  const KeyRange any = keys_of_any(queries, count);
  return {any.begin / kTileKeys * kTileKeys, (any.end + kTileKeys - 1) / kTileKeys * kTileKeys};
}

// definitions::round_head_part.
float round_head_part(const float* x, size_t count, int8_t* quants) {
  // A magnitude's bits are in its order, with infinity and NaN on top.
  Ints largest_bits = hn::Zero(kInts);
  size_t done = 0;
  for (; done + kLanes <= count; done += kLanes)
    largest_bits = hn::Max(largest_bits, hn::BitCast(kInts, hn::Abs(load(x + done))));
  for (; done < count; ++done)
    largest_bits = hn::Max(largest_bits, hn::BitCast(kInts, hn::Abs(broadcast(x[done]))));
  const float largest = hn::GetLane(hn::BitCast(kFloats, hn::MaxOfLanes(kInts, largest_bits)));
  if (!(largest >= kSmallestActivation && largest <= kLargestQuery)) {
    std::memset(quants, 0, count);
    return largest < kSmallestActivation ? 0.0f : __builtin_nanf("");
  }
  const float inverse = 127 / largest;
  for_each_lane(count, [&](auto tag, size_t i) LOCKSTEP_INLINE {
    const hn::Rebind<uint8_t, decltype(tag)> bytes;
    const auto shifted =
        hn::MulAdd(hn::LoadU(tag, x + i), hn::Set(tag, inverse), hn::Set(tag, kRoundingShift));
    hn::StoreU(hn::TruncateTo(bytes, hn::BitCast(hn::RebindToUnsigned<decltype(tag)>(), shifted)),
               bytes, reinterpret_cast<uint8_t*>(quants + i));
  });
  return largest / 127;
}

// Adds one part of the head to the scores of `keys` and of some of their neighbours, which may give
// anything.
template <size_t kQueries>
HWY_NOINLINE void score(const KvLayout& layout, size_t part, const SegmentTiles& tiles,
                        const Lookahead& ahead, const SegmentQuery* queries, KeyRange keys,
                        Scores scores) {
  constexpr size_t kVectors = tile_vectors(kQueries, 4, kTileSums);
  constexpr size_t kKeys = kVectors * kLanes;
  const size_t begin = part == 0 ? 0 : layout.split;
  const size_t end = part + 1 < layout.blocks ? layout.split : layout.padded_width;
  const size_t scales = layout.key_scales_offset + part * kTileKeys * sizeof(float);
  const size_t values_offset = layout.values_offset;
  const CacheLevel level = ahead.level;
  // A query's own rounded form follows that of the one before it.
  const Int8Query* rounded = queries[0].rounded;

  for (size_t first = keys.begin / kKeys * kKeys; first < keys.end; first += kKeys) {
    const auto at = [&](const SegmentTiles& among, size_t v, size_t offset) LOCKSTEP_INLINE {
      return among[first / kTileKeys + v / kTileVectors] + v % kTileVectors * kLanes * 4 + offset;
    };
    ByteDot dots[kQueries][kVectors];
    for_each_index<kQueries, kVectors>([&](size_t q, size_t v) LOCKSTEP_INLINE {
      dots[q][v].start(-kByteZeroPoint * rounded[q].sums[part]);
    });
    LOCKSTEP_NO_UNROLL
    for (size_t element = begin; element < end; element += 16) {
      LOCKSTEP_UNROLL
      for (size_t step = 0; step < 4; ++step) {
        const size_t offset = (element + 4 * step) * kTileKeys;
        Ints quads[kVectors];
        LOCKSTEP_UNROLL
        for (size_t v = 0; v < kVectors; ++v) {
          if (kQueries < kTileQueries && v % kTileVectors == 0)
            prefetch_to<1>(level, at(tiles, v, offset), values_offset);
          quads[v] = with_zero_point(load_quads(at(tiles, v, offset)));
        }
        for_each_index<kQueries, kVectors>([&](size_t q, size_t v) LOCKSTEP_INLINE {
          dots[q][v].add(quads[v], rounded[q].quants + element, step);
        });
        asm("" ::: "memory");  // a load that is kept for a later step spills a sum
      }
    }
    for_each_index<kQueries, kVectors>([&](size_t q, size_t v) LOCKSTEP_INLINE {
      if (q == 0 && v % kTileVectors == 0) prefetch<2 * 64>(at(ahead.next, v, scales));
      float* own = scores[q] + first + v * kLanes;
      const Floats product = hn::Mul(hn::ConvertTo(kFloats, dots[q][v].finish(0)),
                                     load(array_at<float>(at(tiles, v, scales), 0)));
      store(hn::MulAdd(product, broadcast(rounded[q].scales[part]),
                       part == 0 ? hn::Zero(kFloats) : load(own)),
            own);
    });
  }
}

// Hides the scores within `tiles` that the query does not see, and returns the largest.
HWY_INLINE float largest_visible(float* scores, KeyRange keys, KeyRange tiles) {
  if (keys.begin >= keys.end) keys = {tiles.end, tiles.end};
  for (size_t key = tiles.begin; key < keys.begin; ++key) scores[key] = kHiddenScore;
  for (size_t key = keys.end; key < tiles.end; ++key) scores[key] = kHiddenScore;
  Floats largest = broadcast(kHiddenScore);
  for (size_t key = tiles.begin; key < tiles.end; key += kLanes)
    largest = hn::Max(largest, load(scores + key));
  return hn::GetLane(hn::MaxOfLanes(kFloats, largest)) + 0.0f;
}

// Writes each weight times its value's scale, and returns the largest of those. A hidden key's
// scale may be anything, so its product is replaced and not left to a weight of zero.
HWY_INLINE float weigh(const float* scores, const float* scales, KeyRange tiles, float* products,
                       float* partial) {
  const Floats largest = broadcast(partial[kPartialLargest]);
  const Floats shift = broadcast(kRoundingShift);
  Floats sums[kSumVectors];
  for (Floats& sum : sums) sum = hn::Zero(kFloats);
  Floats peak = hn::Zero(kFloats);
  for (size_t first = tiles.begin; first < tiles.end; first += kPartialSums) {
    LOCKSTEP_UNROLL
    for (size_t v = 0; v < kSumVectors; ++v) {
      const size_t key = first + v * kLanes;
      const Floats distance = hn::Sub(load(scores + key), largest);
      const auto counts = hn::Ge(distance, broadcast(-kScoreReach));
      const Floats shifted = hn::MulAdd(distance, broadcast(kLog2E), shift);
      const Floats r = hn::MulAdd(distance, broadcast(kLog2E), hn::Sub(shift, shifted));
      Floats series = broadcast(kPowerOfTwoSeries[0]);
      LOCKSTEP_UNROLL
      for (size_t i = 1; i < kPowerOfTwoSeries.size(); ++i)
        series = hn::MulAdd(series, r, broadcast(kPowerOfTwoSeries[i]));
      const Ints bits =
          hn::Add(hn::BitCast(kInts, series), hn::ShiftLeft<23>(hn::BitCast(kInts, shifted)));
      const Floats weights = hn::IfThenElseZero(counts, hn::BitCast(kFloats, bits));
      const Floats product = hn::IfThenElseZero(counts, hn::Mul(weights, load(scales + key)));
      sums[v] = hn::Add(sums[v], weights);
      peak = hn::Max(peak, product);
      store(product, products + key);
    }
  }
  partial[kPartialTotal] = add_partial_sums(sums);
  return hn::GetLane(hn::MaxOfLanes(kFloats, peak));
}

// definitions::WeightRounding.
HWY_INLINE void round_weights(const float* products, KeyRange tiles, float peak, Levels& out) {
  const hn::Rebind<uint8_t, IntTag> bytes;
  const Floats inverse = broadcast(peak == 0 ? 0 : kLargestLevel / peak);
  for (size_t key = tiles.begin; key < tiles.end; key += kLanes) {
    const Floats shifted = hn::MulAdd(load(products + key), inverse, broadcast(kRoundingShift));
    hn::StoreU(hn::TruncateTo(bytes, hn::BitCast(hn::RebindToUnsigned<IntTag>(), shifted)), bytes,
               reinterpret_cast<uint8_t*>(out.levels + key));
  }
  out.scale = peak / kLargestLevel;
}

// Each stage ends in a slow reduction, so all the queries take it before any takes the next.
HWY_NOINLINE void soften(size_t parts, const SegmentQuery* queries, size_t count, KeyRange tiles,
                         float score_cap, Scores scores, Scores value_scales,
                         Levels (*levels)[kMostHeadParts], float* partials, size_t stride) {
  for (size_t q = 0; q < count; ++q) {
    const KeyRange keys = queries[q].keys;
    if (score_cap != 0 && keys.begin < keys.end) cap_scores(scores[q], keys, score_cap);
    partials[q * stride + kPartialLargest] = largest_visible(scores[q], keys, tiles);
  }
  for (size_t part = 0; part < parts; ++part) {
    HWY_ALIGN float products[kTileQueries][kSegmentKeys];
    float peaks[kTileQueries];
    for (size_t q = 0; q < count; ++q)
      peaks[q] = weigh(scores[q], value_scales[part], tiles, products[q], partials + q * stride);
    for (size_t q = 0; q < count; ++q) round_weights(products[q], tiles, peaks[q], levels[q][part]);
  }
  for (size_t q = 0; q < count; ++q) {
    if (queries[q].rounded->has_fault && queries[q].keys.begin < queries[q].keys.end)
      partials[q * stride + kPartialTotal] = __builtin_nanf("");
  }
}

// Writes kVectors of the outputs' elements. `levels` are kMostHeadParts apart.
template <size_t kQueries, size_t kVectors>
HWY_INLINE void weigh_elements(const ValueTiles& values, size_t element, const Levels* levels,
                               KeyRange keys, float* outputs, size_t stride) {
  ByteDot dots[kQueries][kVectors];
  for_each_index<kQueries, kVectors>([&](size_t q, size_t v)
                                         LOCKSTEP_INLINE { dots[q][v].start(0); });
  const size_t quad_bytes = values.quad_bytes;
  const CacheLevel level = values.ahead.level;
  const size_t offset = values.offset + 4 * element;
  LOCKSTEP_NO_UNROLL
  for (size_t key = keys.begin; key < keys.end; key += kTileKeys) {
    const std::byte* tile = values.tiles[key / kTileKeys] + offset;
    const std::byte* next = values.ahead.next[key / kTileKeys];
    LOCKSTEP_UNROLL
    for (size_t step = 0; step < kTileQuads; ++step) {
      if (kQueries < kTileQueries)
        prefetch_to<kVectors * kLanes * 4>(level, next, 4 * element + step * quad_bytes);
      Ints quads[kVectors];
      LOCKSTEP_UNROLL
      for (size_t v = 0; v < kVectors; ++v)
        quads[v] = load_quads(tile + step * quad_bytes + v * kLanes * 4);
      for_each_index<kQueries, kVectors>([&](size_t q, size_t v) LOCKSTEP_INLINE {
        dots[q][v].add_signed(quads[v], levels[q * kMostHeadParts].levels + key, step);
      });
      asm("" ::: "memory");
    }
  }
  for_each_index<kQueries, kVectors>([&](size_t q, size_t v) LOCKSTEP_INLINE {
    const Floats scale = broadcast(levels[q * kMostHeadParts].scale);
    store(hn::Mul(hn::ConvertTo(kFloats, dots[q][v].finish(0)), scale),
          outputs + q * stride + element + v * kLanes);
  });
}

template <size_t kQueries>
HWY_NOINLINE void weigh_values(const ValueTiles& values, size_t width, const Levels* levels,
                               KeyRange keys, float* outputs, size_t stride) {
  constexpr size_t kVectors = tile_vectors(kQueries, 4, kTileSums);
  size_t element = 0;
  for (; element + kVectors * kLanes <= width; element += kVectors * kLanes)
    weigh_elements<kQueries, kVectors>(values, element, levels, keys, outputs, stride);
  for (; kVectors > kTileVectors && element < width; element += kTileKeys)
    weigh_elements<kQueries, kTileVectors>(values, element, levels, keys, outputs, stride);
}

// Lays `width` elements of a latent cache's keys out as values, from the element `first`. Four
// elements of four keys lie together in both forms, so this transposes squares of 16 bytes.
HWY_NOINLINE void keys_as_values(const SegmentTiles& tiles, KeyRange keys, size_t first,
                                 size_t width, uint8_t* values) {
  const hn::FixedTag<uint8_t, 16> square;
  alignas(16) static constexpr uint8_t kTransposed[16] = {0, 4, 8,  12, 1, 5, 9,  13,
                                                          2, 6, 10, 14, 3, 7, 11, 15};
  for (size_t key = keys.begin; key < keys.end; key += 4) {
    const auto* from = array_at<uint8_t>(tiles[key / kTileKeys], key % kTileKeys * 4);
    for (size_t i = 0; i < width; i += 4) {
      const auto bytes = hn::LoadU(square, from + (first + i) * kTileKeys);
      hn::StoreU(hn::TableLookupBytes(bytes, hn::Load(square, kTransposed)), square,
                 values + key * width + 4 * i);
    }
  }
}

void attend(const KvLayout& layout, const SegmentTiles& tiles, const Lookahead& ahead,
            const SegmentQuery* queries, size_t count, float score_cap, float* partials) {
  const size_t stride = partial_floats(layout);
  const KeyRange all_keys = whole_tiles(queries, count);
  HWY_ALIGN float value_scales[kMostHeadParts][kSegmentKeys];
  const size_t scales = layout.is_latent ? layout.key_scales_offset : layout.value_scales_offset;
  for (size_t part = 0; part < layout.blocks; ++part) {
    for (size_t key = all_keys.begin; key < all_keys.end; key += kLanes) {
      const float* own = array_at<float>(tiles[key / kTileKeys], scales) + part * kTileKeys;
      store(load(own + key % kTileKeys), value_scales[part] + key);
    }
  }

  Levels levels[kSegmentQueries][kMostHeadParts];
  for_each_tile<kTileQueries>(count, [&](size_t first, auto size) {
    HWY_ALIGN float scores[kTileQueries][kSegmentKeys];
    const KeyRange keys = whole_tiles(queries + first, size());
    for (size_t part = 0; part < layout.blocks; ++part)
      score<size()>(layout, part, tiles, ahead, queries + first, keys, scores);
    soften(layout.blocks, queries + first, size(), keys, score_cap, scores, value_scales,
           levels + first, partials + first * stride, stride);
  });

  const auto add_values = [&](const ValueTiles& values, size_t element, size_t width) {
    const size_t part = layout.split > 0 && element >= layout.split ? 1 : 0;
    for_each_tile<kTileQueries>(count, [&](size_t first, auto size) {
      weigh_values<size()>(values, width, &levels[first][part],
                           whole_tiles(queries + first, size()),
                           partials + first * stride + kPartialValues + element, stride);
    });
  };
  if (!layout.is_latent)
    return add_values({tiles, layout.values_offset, 4 * layout.padded_width, ahead}, 0,
                      layout.padded_width);

  // A latent cache has many queries for each key, so turning its keys into values costs little. A
  // strip of their elements at a time stays in the L1 cache.
  constexpr size_t kStripWidth = 64;
  HWY_ALIGN uint8_t strip[kSegmentKeys * kStripWidth];
  for (size_t element = 0, width = 0; element < layout.padded_width; element += width) {
    const size_t end = element < layout.split ? layout.split : layout.padded_width;
    width = smaller(kStripWidth, end - element);
    keys_as_values(tiles, all_keys, element, width, strip);
    SegmentTiles strip_tiles;
    for (size_t t = 0; t < kSegmentTiles; ++t)
      strip_tiles[t] = reinterpret_cast<std::byte*>(strip + t * kTileKeys * width);
    add_values({strip_tiles, 0, 4 * width, {strip_tiles, ahead.level}}, element, width);
  }
}

template <CacheLevel kLevel>
void attend_int8_segment(const KvLayout& layout, const SegmentTiles& tiles,
                         const SegmentTiles& next, const SegmentQuery* queries, size_t count,
                         float score_cap, float* partials) {
  attend(layout, tiles, {next, kLevel}, queries, count, score_cap, partials);
}

}  // namespace

void install_int8_attention(KernelTable& table) {
  table.round_head_part = round_head_part;
  table.attend_int8_segment = table.tuning.few_token_prefetch == CacheLevel::kL1
                                  ? attend_int8_segment<CacheLevel::kL1>
                                  : attend_int8_segment<CacheLevel::kL2>;
}

}  // namespace lockstep::LOCKSTEP_ISA
