// Attention over segments of keys. A block has a thread for each key of a segment while it sums
// scores over the head's width, and a thread for each element while it sums values over the keys.
#include "backend/cuda/kernels/segments.h"

namespace lockstep::cuda {
namespace {

// KvLayout::read(), with the type known.
template <KvType kType>
LOCKSTEP_DEVICE float element(const std::byte* elements, uint32_t index, const std::byte* scales,
                              uint32_t scale_index) {
  if constexpr (kType != KvType::kQ8_0) return stored_float(kType == KvType::kF16, elements, index);
  return stored_float(true, scales, scale_index) *
         static_cast<float>(static_cast<int8_t>(elements[index]));
}

// sums[q] = fma(x, factors[q], sums[q]), for factors in shared memory.
template <uint32_t kCount>
LOCKSTEP_DEVICE void accumulate(float (&sums)[kCount], float x, const float* factors) {
  constexpr uint32_t kAtOnce = kCount < 4 ? kCount : 4;
  LOCKSTEP_UNROLL(4)
  for (uint32_t first = 0; first < kCount; first += kAtOnce) {
    const Vector<float, kAtOnce> some = load<kAtOnce>(factors + first);
    for (uint32_t q = 0; q < kAtOnce; ++q)
      sums[first + q] = std::fma(x, some.items[q], sums[first + q]);
  }
}

// Calls use(i, read(i)) for i from `first` up to `end` in order, with many reads in flight at once.
template <uint32_t kBatch, class Read, class Use>
LOCKSTEP_DEVICE void stream(uint32_t first, uint32_t end, const Read& read, const Use& use) {
  LOCKSTEP_UNROLL(1)
  for (; first + kBatch <= end; first += kBatch) {
    float batch[kBatch];
    LOCKSTEP_UNROLL(64)
    for (uint32_t i = 0; i < kBatch; ++i) batch[i] = read(first + i);
    LOCKSTEP_UNROLL(64)
    for (uint32_t i = 0; i < kBatch; ++i) use(first + i, batch[i]);
  }
  if constexpr (kBatch > 1) stream<kBatch / 4>(first, end, read, use);
}

template <KvType kType, uint32_t kQueries>
struct AttendKernel : Kernel<AttendTiles<kQueries>, kKeys, 4> {
  using Shape = AttendTiles<kQueries>;
  static constexpr uint32_t kStride = Shape::kWeightStride;
  static constexpr uint32_t kBatch = kQueries == 1 && kType != KvType::kQ8_0 ? 64 : 16;

  struct Shared {
    LOCKSTEP_DEVICE explicit Shared(uint32_t width)
        : values(shared_array<const std::byte*>()),
          scale_offsets(reinterpret_cast<uint32_t*>(values + kKeys)),
          mergings(reinterpret_cast<Merging*>(scale_offsets + kKeys)),
          weights(reinterpret_cast<float*>(mergings + kQueries)),
          queries(weights + kKeys * kStride),
          sums(queries + kQueries * width),
          largest(sums + kQueries * width),
          totals(largest + kQueries) {}

    const std::byte** values;  // of each key
    uint32_t* scale_offsets;   // from there to its scales
    Merging* mergings;
    float* weights;  // [key][query]: first the scores
    float* queries;  // [element][query]
    float* sums;     // [query][element], of the segments so far
    float* largest;
    float* totals;
  };

  // A row with a key or a value that is not finite carries the fault in its first query.
  static LOCKSTEP_DEVICE void fetch_queries(const TileKeys& keys, const Shared& shared,
                                            uint32_t width) {
    for (uint32_t q = 0; q < kQueries; ++q) {
      const float* vector = keys.vector_of(least(q, keys.tile.count - 1));
      for (uint32_t i = gpu::thread(); i < width; i += kKeys)
        gpu::copy_async<4>(&shared.queries[i * kQueries + q], vector + i);
    }
    gpu::end_copies();
    if (gpu::thread() < kQueries) shared.totals[gpu::thread()] = shared.largest[gpu::thread()] = 0;
    gpu::await_copies<0>();
    if (keys.kv_head > 0) return;
    gpu::barrier();
    for (uint32_t q = warp(); q < keys.tile.count; q += kKeys / kWarpThreads) {
      if (keys.head_of(q) > 0) continue;
      if (keys.row_has_fault(q) && lane() == 0) shared.queries[q] = kNotANumber;
    }
  }

  static LOCKSTEP_DEVICE void score(const KvLayout& layout, const std::byte* tile,
                                    uint32_t position, const Shared& shared) {
    if (tile == nullptr) return;
    tile = gpu::global(tile);
    const KvSlot key = layout.key(position);
    const KvSlot value = layout.value(position);
    shared.values[gpu::thread()] = tile + value.elements;
    shared.scale_offsets[gpu::thread()] = static_cast<uint32_t>(value.scales - value.elements);
    float scores[kQueries] = {};
    stream<kBatch>(
        0, static_cast<uint32_t>(layout.head_width),
        [&](uint32_t i) {
          return element<kType>(tile + key.elements, i * kTileKeys, tile + key.scales,
                                i / kBlockValues * kTileKeys);
        },
        [&](uint32_t i, float x) { accumulate(scores, x, shared.queries + i * kQueries); });
    LOCKSTEP_UNROLL(16)
    for (uint32_t q = 0; q < kQueries; ++q) shared.weights[gpu::thread() * kStride + q] = scores[q];
  }

  // Turns scores into weights. kPartialSums lanes take a query, each with one of the partial sums.
  // A key that the query does not see gets a weight of zero. Its value is finite, so that adds
  // nothing.
  static LOCKSTEP_DEVICE void weigh(const TileKeys& keys, uint32_t first_slot,
                                    const Shared& shared) {
    constexpr uint32_t kAtOnce = kKeys / kPartialSums;
    const uint32_t part = gpu::thread() % kPartialSums;
    for (uint32_t first = 2 * warp(); first < kQueries; first += kAtOnce) {
      const uint32_t q = first + lane() / kPartialSums;
      const VisibleKeys sees(keys, q, first_slot);
      const float largest = cap_and_find_largest(keys, sees, shared.weights + q, kStride);
      float sum = 0;
      LOCKSTEP_UNROLL(8)
      for (uint32_t key = part; key < kKeys; key += kPartialSums) {
        const float weight =
            sees(key) ? maths::exp(shared.weights[key * kStride + q] - largest) : 0;
        if (q < kQueries) shared.weights[key * kStride + q] = weight;
        sum += weight;
      }
      const float total = add_partial_sums(sum);
      if (part == 0 && q < kQueries)
        shared.mergings[q] = Merging::of(shared.largest[q], shared.totals[q], largest, total);
    }
  }

  static LOCKSTEP_DEVICE void add_weighted_values(const KvLayout& layout, uint32_t first_key,
                                                  uint32_t end_key, const Shared& shared) {
    const auto width = static_cast<uint32_t>(layout.head_width);
    const auto stride = static_cast<uint32_t>(layout.value(0).stride);
    for (uint32_t i = gpu::thread(); i < width; i += kKeys) {
      const uint32_t index = i * stride;
      const uint32_t scale_index = i / kBlockValues * stride;
      float sums[kQueries] = {};
      stream<kBatch>(
          first_key, end_key,
          [&](uint32_t key) {
            const std::byte* value = gpu::global(shared.values[key]);
            return element<kType>(value, index, value + shared.scale_offsets[key], scale_index);
          },
          [&](uint32_t key, float x) { accumulate(sums, x, shared.weights + key * kStride); });
      LOCKSTEP_UNROLL(16)
      for (uint32_t q = 0; q < kQueries; ++q)
        shared.sums[q * width + i] = shared.mergings[q].apply(shared.sums[q * width + i], sums[q]);
    }
  }

  static LOCKSTEP_DEVICE void run(const Shape& a) { attend_to_segments<AttendKernel>(a); }
};

// Each thread folds one element of one query's partials, from left to right.
struct MergeKernel : Kernel<MergeSegments, kMaxHeadWidth> {
  static LOCKSTEP_DEVICE void run(const MergeSegments& a) {
    const TileKeys keys(a);
    const uint32_t q = gpu::block_y();
    if (q >= keys.tile.count) return;
    const uint32_t i =
        least(gpu::thread(), static_cast<uint32_t>(a.placement.layout.head_width) - 1);
    const uint32_t segments = (keys.end + kKeys - 1) / kKeys - keys.begin / kKeys;
    float largest = 0;
    float total = 0;
    float sum = 0;
    LOCKSTEP_UNROLL(8)
    for (uint32_t segment = 0; segment < segments; ++segment) {
      const float* partial = keys.partial_of(q, segment);
      sum = Merging::of(largest, total, partial[0], partial[1])
                .apply(sum, partial[kPartialValues + i]);
    }
    shared_array<float>()[gpu::thread()] = sum;
    gpu::barrier();
    if (warp() == 0) finish(keys, q, shared_array<float>(), largest, total);
  }
};

template <KvType kType>
void add_for_type(KernelList& list) {
  add_kernel<AttendKernel<kType, 1>>(list, static_cast<size_t>(kType));
  add_kernel<AttendKernel<kType, 4>>(list, static_cast<size_t>(kType));
  add_kernel<AttendKernel<kType, 16>>(list, static_cast<size_t>(kType));
}

}  // namespace

void add_attention_kernels(KernelList& list) {
  add_for_type<KvType::kF16>(list);
  add_for_type<KvType::kF32>(list);
  add_for_type<KvType::kQ8_0>(list);
  add_kernel<MergeKernel>(list);
}

}  // namespace lockstep::cuda
