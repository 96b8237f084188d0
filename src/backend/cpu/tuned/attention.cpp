// Attention over one segment, for a few queries at a time: scores with a key in each lane, then
// the softmax, then outputs with a value's element in each lane.
#include "backend/cpu/tuned/segment.h"
#include "backend/cpu/tuned/tuned.h"

namespace lockstep::LOCKSTEP_ISA {
namespace {

constexpr size_t kTileQueries = 6;

template <class T>
constexpr bool kIsScaled = std::is_same_v<T, int8_t>;

HWY_INLINE float widen_scale(const Half* scale) {
  const hn::FixedTag<hwy::float16_t, 1> half;
  const auto bits = hn::LoadU(half, reinterpret_cast<const hwy::float16_t*>(scale));
  return hn::GetLane(hn::PromoteTo(hn::FixedTag<float, 1>(), bits));
}

// Scores every key in `keys`, and some of their neighbours, which may give anything.
template <class T, size_t kQueries>
HWY_NOINLINE void score(const KvLayout& layout, const SegmentTiles& tiles,
                        const SegmentQuery* queries, KeyRange keys, CacheLevel level,
                        Scores scores) {
  constexpr size_t kVectors = tile_vectors(kQueries, 4);
  constexpr size_t kKeys = kVectors * kLanes;
  const float* vectors[kQueries];
  LOCKSTEP_UNROLL
  for (size_t q = 0; q < kQueries; ++q) vectors[q] = queries[q].vector;

  for (size_t first = keys.begin / kKeys * kKeys; first < keys.end; first += kKeys) {
    const std::byte* const* group = tiles.data() + first / kTileKeys;
    Chains<kQueries, kVectors> chains;
    chains.clear();
    for (size_t i = 0; i < layout.head_width; ++i) {
      const auto key_elements = [&](size_t v) LOCKSTEP_INLINE {
        const std::byte* tile = group[v / kTileVectors];
        const size_t slot = v % kTileVectors * kLanes;
        const T* at = array_at<T>(tile, 0) + i * kTileKeys + slot;
        // The values lie in as many bytes as the keys, and are needed next.
        if (kQueries < kTileQueries && slot == 0) {
          prefetch_to<1>(level, at, layout.values_offset);
        }
        if constexpr (!kIsScaled<T>) return load(at);
        const Half* scales = array_at<Half>(tile, layout.key_scales_offset);
        return hn::Mul(load(scales + i / kBlockValues * kTileKeys + slot), load(at));
      };
      chains.step(key_elements, [&](size_t q) LOCKSTEP_INLINE { return vectors[q][i]; });
    }
    chains.for_each([&](Floats& sum, size_t q, size_t v)
                        LOCKSTEP_INLINE { store(sum, scores[q] + first + v * kLanes); });
  }
}

// Turns one query's scores into weights, and writes its largest score and its total.
HWY_NOINLINE void softmax(float* scores, KeyRange keys, float* partial) {
  const size_t begin = keys.begin / kPartialSums * kPartialSums;
  const size_t end = (keys.end + kPartialSums - 1) / kPartialSums * kPartialSums;
  for (size_t key = begin; key < keys.begin; ++key) scores[key] = kHiddenScore;
  for (size_t key = keys.end; key < end; ++key) scores[key] = kHiddenScore;

  // Instruction sets differ in the maximum of a NaN, but then the total is NaN in any case.
  Floats largest = broadcast(kHiddenScore);
  for (size_t key = begin; key < end; key += kLanes) largest = hn::Max(largest, load(scores + key));
  largest = hn::MaxOfLanes(kFloats, largest);

  Floats sums[kSumVectors];
  for (Floats& sum : sums) sum = hn::Zero(kFloats);
  for (float* at = scores + begin; keys.begin < keys.end && at < scores + end; at += kPartialSums) {
    LOCKSTEP_UNROLL
    for (size_t v = 0; v < kSumVectors; ++v) {
      const Floats weights = exp(kFloats, hn::Sub(load(at + v * kLanes), largest));
      store(weights, at + v * kLanes);
      sums[v] = hn::Add(sums[v], weights);
    }
  }
  partial[kPartialLargest] = hn::GetLane(largest) + 0.0f;
  partial[kPartialTotal] = add_partial_sums(sums);
}

// Continues the outputs' chains over `keys`, for kVectors of elements from `element`.
template <class T, size_t kQueries, size_t kVectors>
HWY_INLINE void weigh_elements(const KvLayout& layout, const SegmentTiles& tiles, Scores weights,
                               KeyRange keys, size_t element, float* partials, size_t stride) {
  const size_t width = layout.padded_width;
  float* outputs = partials + kPartialValues + element;
  Chains<kQueries, kVectors> chains;
  chains.for_each([&](Floats& sum, size_t q, size_t v)
                      LOCKSTEP_INLINE { sum = load(outputs + q * stride + v * kLanes); });
  for (size_t key = keys.begin; key < keys.end;) {
    const std::byte* tile = tiles[key / kTileKeys];
    const size_t slot = key % kTileKeys;
    const T* value = array_at<T>(tile, layout.values_offset) + slot * width + element;
    const Half* scales = array_at<Half>(tile, layout.value_scales_offset) + slot * layout.blocks;
    for (const size_t end = smaller(keys.end, key - slot + kTileKeys); key < end; ++key) {
      const auto value_elements = [&](size_t v) LOCKSTEP_INLINE {
        if constexpr (!kIsScaled<T>) return load(value + v * kLanes);
        const float scale = widen_scale(scales + (element + v * kLanes) / kBlockValues);
        return hn::Mul(broadcast(scale), load(value + v * kLanes));
      };
      chains.step(value_elements, [&](size_t q) LOCKSTEP_INLINE { return weights[q][key]; });
      value += width;
      scales += layout.blocks;
    }
  }
  chains.for_each([&](Floats& sum, size_t q, size_t v)
                      LOCKSTEP_INLINE { store(sum, outputs + q * stride + v * kLanes); });
}

template <class T, size_t kQueries>
HWY_NOINLINE void weigh_values(const KvLayout& layout, const SegmentTiles& tiles, Scores weights,
                               KeyRange keys, float* partials, size_t stride) {
  constexpr size_t kVectors = tile_vectors(kQueries, 4);
  size_t element = 0;
  for (; element + kVectors * kLanes <= layout.padded_width; element += kVectors * kLanes) {
    weigh_elements<T, kQueries, kVectors>(layout, tiles, weights, keys, element, partials, stride);
  }
  for (; kVectors > kTileVectors && element < layout.padded_width; element += kTileKeys) {
    weigh_elements<T, kQueries, kTileVectors>(layout, tiles, weights, keys, element, partials,
                                              stride);
  }
}

// Fills in the softmax weights, and starts the partials with no values.
template <class T, size_t kQueries>
void weigh_keys(const KvLayout& layout, const SegmentTiles& tiles, const SegmentQuery* queries,
                float score_cap, CacheLevel level, Scores scores, float* partials) {
  score<T, kQueries>(layout, tiles, queries, keys_of_any(queries, kQueries), level, scores);
  for (size_t q = 0; q < kQueries; ++q) {
    float* partial = partials + q * partial_floats(layout);
    if (score_cap != 0 && queries[q].keys.begin < queries[q].keys.end)
      cap_scores(scores[q], queries[q].keys, score_cap);
    softmax(scores[q], queries[q].keys, partial);
    std::memset(partial + kPartialValues, 0, layout.padded_width * sizeof(float));
  }
}

// A query's chain takes its own first keys, then those that all share, then its own last ones.
template <class T, size_t kQueries>
void add_values(const KvLayout& layout, const SegmentTiles& tiles, const SegmentQuery* queries,
                Scores weights, float* partials, size_t stride) {
  KeyRange all = {0, kSegmentKeys};
  for (size_t q = 0; q < kQueries; ++q)
    all = {larger(all.begin, queries[q].keys.begin), smaller(all.end, queries[q].keys.end)};
  if (all.begin >= all.end) all = {};

  const auto weigh_alone = [&](size_t q, KeyRange keys) {
    if (keys.begin >= keys.end) return;
    weigh_values<T, 1>(layout, tiles, weights + q, keys, partials + q * stride, stride);
  };
  for (size_t q = 0; q < kQueries; ++q) weigh_alone(q, {queries[q].keys.begin, all.begin});
  weigh_values<T, kQueries>(layout, tiles, weights, all, partials, stride);
  for (size_t q = 0; q < kQueries; ++q) {
    weigh_alone(q, {larger(queries[q].keys.begin, all.end), queries[q].keys.end});
  }
}

// Each round moves one bit of an element's lane into the index of its vector.
HWY_INLINE void transpose(Floats (&square)[kLanes]) {
  LOCKSTEP_UNROLL
  for (size_t round = 1; round < kLanes; round *= 2) {
    Floats next[kLanes];
    LOCKSTEP_UNROLL
    for (size_t i = 0; i < kLanes / 2; ++i) {
      next[i] = hn::ConcatEven(kFloats, square[2 * i + 1], square[2 * i]);
      next[kLanes / 2 + i] = hn::ConcatOdd(kFloats, square[2 * i + 1], square[2 * i]);
    }
    LOCKSTEP_UNROLL
    for (size_t i = 0; i < kLanes; ++i) square[i] = next[i];
  }
}

// Writes `width` elements of the keys, from `first`, as the rows of `values`. Elements beyond the
// head's width are zeros.
template <class T>
HWY_NOINLINE void keys_as_values(const KvLayout& layout, const SegmentTiles& tiles, KeyRange keys,
                                 size_t first, size_t width, float* values) {
  for (size_t key = keys.begin / kLanes * kLanes; key < keys.end; key += kLanes) {
    const std::byte* tile = tiles[key / kTileKeys];
    const size_t slot = key % kTileKeys;
    for (size_t element = first; element < first + width; element += kLanes) {
      const T* at = array_at<T>(tile, 0) + slot;
      Floats square[kLanes];
      LOCKSTEP_UNROLL
      for (size_t i = 0; i < kLanes; ++i) {
        square[i] = element + i < layout.head_width ? load(at + (element + i) * kTileKeys)
                                                    : hn::Zero(kFloats);
      }
      if constexpr (kIsScaled<T>) {
        const Half* scales = array_at<Half>(tile, layout.key_scales_offset);
        const Floats scale = load(scales + element / kBlockValues * kTileKeys + slot);
        LOCKSTEP_UNROLL
        for (size_t i = 0; i < kLanes; ++i) square[i] = hn::Mul(scale, square[i]);
      }
      transpose(square);
      LOCKSTEP_UNROLL
      for (size_t i = 0; i < kLanes; ++i)
        store(square[i], values + (key + i) * width + element - first);
    }
  }
}

// A latent cache has many queries for each key. So it costs little to turn the keys into float32
// tiles of values, a strip of their elements at a time, which stays in the L1 cache.
template <class T>
void add_latent_values(const KvLayout& layout, const SegmentTiles& tiles,
                       const SegmentQuery* queries, size_t count, Scores weights, float* partials) {
  constexpr size_t kStripWidth = tile_vectors(kTileQueries, 4) * kLanes;
  HWY_ALIGN float values[kSegmentKeys * kStripWidth];
  const size_t stride = partial_floats(layout);
  const KeyRange keys = keys_of_any(queries, count);
  KvLayout strip = layout;
  strip.values_offset = strip.value_scales_offset = strip.blocks = 0;
  for (size_t element = 0; element < layout.padded_width; element += kStripWidth) {
    strip.padded_width = smaller(kStripWidth, layout.padded_width - element);
    keys_as_values<T>(layout, tiles, keys, element, strip.padded_width, values);
    SegmentTiles strip_tiles;
    for (size_t t = 0; t < kSegmentTiles; ++t)
      strip_tiles[t] = reinterpret_cast<std::byte*>(values + t * kTileKeys * strip.padded_width);
    for_each_tile<kTileQueries>(count, [&](size_t first, auto size) {
      add_values<float, size()>(strip, strip_tiles, queries + first, weights + first,
                                partials + first * stride + element, stride);
    });
  }
}

template <class T>
void attend_tiles(const KvLayout& layout, const SegmentTiles& tiles, const SegmentQuery* queries,
                  size_t count, float score_cap, CacheLevel level, float* partials) {
  const size_t stride = partial_floats(layout);
  HWY_ALIGN float scores[kSegmentQueries][kSegmentKeys];
  for_each_tile<kTileQueries>(count, [&](size_t first, auto size) {
    const Scores own = layout.is_latent ? scores + first : scores;
    float* partial = partials + first * stride;
    weigh_keys<T, size()>(layout, tiles, queries + first, score_cap, level, own, partial);
    if (!layout.is_latent)
      add_values<T, size()>(layout, tiles, queries + first, own, partial, stride);
  });
  if (layout.is_latent) add_latent_values<T>(layout, tiles, queries, count, scores, partials);
}

template <CacheLevel kLevel>
void attend_segment(const KvLayout& layout, const SegmentTiles& tiles, const SegmentQuery* queries,
                    size_t count, float score_cap, float* partials) {
  switch (layout.type) {
    case KvType::kF32:
      return attend_tiles<float>(layout, tiles, queries, count, score_cap, kLevel, partials);
    case KvType::kF16:
      return attend_tiles<Half>(layout, tiles, queries, count, score_cap, kLevel, partials);
    case KvType::kQ8_0:
      return attend_tiles<int8_t>(layout, tiles, queries, count, score_cap, kLevel, partials);
    case KvType::kInt8:  // attend_int8_segment() takes it
      break;
  }
}

// The factors of kLanes queries are worked out at once.
void merge_partials(const KvLayout& layout, float* earlier, const float* later, size_t count) {
  const size_t stride = partial_floats(layout);
  HWY_ALIGN float factors[2][kSegmentQueries];
  std::memset(factors, 0, sizeof factors);
  for (size_t q = 0; q < count; ++q) {
    if (earlier[q * stride + kPartialTotal] == 0) continue;
    const float first = earlier[q * stride + kPartialLargest];
    const float second = later[q * stride + kPartialLargest];
    const float largest = first < second ? second : first;
    factors[0][q] = first - largest;
    factors[1][q] = second - largest;
  }
  for (size_t q = 0; q < count; q += kLanes) {
    for (float* side : factors) store(exp(kFloats, load(side + q)), side + q);
  }
  for (size_t q = 0; q < count; ++q, earlier += stride, later += stride) {
    if (later[kPartialTotal] == 0) continue;
    if (earlier[kPartialTotal] == 0) {
      std::memcpy(earlier, later, stride * sizeof(float));
      continue;
    }
    if (earlier[kPartialLargest] < later[kPartialLargest])
      earlier[kPartialLargest] = later[kPartialLargest];
    earlier[kPartialTotal] =
        __builtin_fmaf(earlier[kPartialTotal], factors[0][q], later[kPartialTotal] * factors[1][q]);
    const Floats earlier_factor = broadcast(factors[0][q]);
    const Floats later_factor = broadcast(factors[1][q]);
    for (size_t i = kPartialValues; i < stride; i += kLanes) {
      store(hn::MulAdd(load(earlier + i), earlier_factor, hn::Mul(load(later + i), later_factor)),
            earlier + i);
    }
  }
}

}  // namespace

void cap_scores(float* scores, KeyRange keys, float cap) {
  const Floats one = broadcast(1.0f);
  const Floats inverse = broadcast(1.0f / cap);
  for (size_t key = keys.begin / kLanes * kLanes; key < keys.end; key += kLanes) {
    const Floats raw = load(scores + key);
    const Floats x = hn::Mul(raw, inverse);
    const Floats power = exp(kFloats, hn::Add(x, x));
    const Floats ratio = hn::Div(hn::Sub(power, one), hn::Add(power, one));
    store(hn::MulAdd(ratio, broadcast(cap), hn::Mul(raw, hn::Zero(kFloats))), scores + key);
  }
}

void install_attention(KernelTable& table) {
  table.attend_segment = table.tuning.few_token_prefetch == CacheLevel::kL1
                             ? attend_segment<CacheLevel::kL1>
                             : attend_segment<CacheLevel::kL2>;
  table.merge_partials = merge_partials;
}

}  // namespace lockstep::LOCKSTEP_ISA
