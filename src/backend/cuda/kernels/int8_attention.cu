// Attention in integers. A tile of 16 queries multiplies on the tensor cores. A smaller one uses
// dp4a, with a thread for each key and then for each element.
#include "backend/cuda/kernels/segments.h"

namespace lockstep::cuda {
namespace {

template <uint32_t kQueries>
struct Int8AttendKernel : Kernel<AttendTiles<kQueries>, kKeys, 4> {
  using Shape = AttendTiles<kQueries>;
  static constexpr uint32_t kStride = Shape::kWeightStride;
  static constexpr uint32_t kLevelWords = Shape::kLevelWords;
  static constexpr uint32_t kParts = kMostHeadParts;
  static constexpr uint32_t kWarps = kKeys / kWarpThreads;
  static constexpr bool kUsesMma = kQueries == 16;

  struct Shared {
    LOCKSTEP_DEVICE explicit Shared(uint32_t width)
        : query_words(static_cast<uint32_t>(Shape::query_words(width))),
          tiles(shared_array<const std::byte*>()),
          mergings(reinterpret_cast<Merging*>(tiles + kKeys)),
          scores(reinterpret_cast<float*>(mergings + kQueries)),
          sums(scores + kKeys * kStride),
          largest(sums + kQueries * width),
          totals(largest + kQueries),
          query_scales(totals + kQueries),
          weight_scales(query_scales + kParts * kQueries),
          value_scales(weight_scales + kParts * kQueries),
          positions(reinterpret_cast<uint32_t*>(value_scales + kParts * kKeys)),
          faults(positions + kKeys),
          levels(faults + kQueries),
          quants(levels + kParts * kQueries * kLevelWords) {}

    uint32_t query_words;
    const std::byte** tiles;  // of each key; null if no query sees it
    Merging* mergings;
    float* scores;  // [key][query]
    float* sums;    // [query][element], of the segments so far
    float* largest;
    float* totals;
    float* query_scales;   // [part][query]
    float* weight_scales;  // likewise
    float* value_scales;   // [part][key]
    uint32_t* positions;   // of each key
    uint32_t* faults;      // of each query
    uint32_t* levels;      // [part][query][four keys]
    uint32_t* quants;      // [query][four elements]
  };

  // A warp rounds a query. The last one stands in for those that the tile lacks.
  static LOCKSTEP_DEVICE void fetch_queries(const TileKeys& keys, const Shared& shared,
                                            uint32_t width) {
    const KvLayout& layout = keys.attention.placement.layout;
    for (uint32_t q = warp(); q < kQueries; q += kWarps) {
      const uint32_t real = least(q, keys.tile.count - 1);
      const WarpHead head = {keys.vector_of(real), width};
      auto* quants = reinterpret_cast<int8_t*>(shared.quants + q * shared.query_words);
      bool has_fault = keys.head_of(real) == 0 && keys.row_has_fault(real);
      for (uint32_t index = 0; index < layout.blocks; ++index) {
        const HeadPart part = layout.part(index);
        const float largest = head.within(part).largest_magnitude();
        has_fault = has_fault || !(largest <= kLargestQuery);
        const definitions::HeadRounding rounding(has_fault ? 0 : largest);
        for (size_t i = part.first + lane(); i < part.first + part.size; i += kWarpThreads)
          quants[i] = rounding.quant(head.x[i]);
        if (lane() == 0) shared.query_scales[index * kQueries + q] = rounding.scale;
      }
      if (const uint32_t i = width + lane(); i < layout.padded_width) quants[i] = 0;
      if (lane() > 0) continue;
      shared.faults[q] = has_fault ? 1 : 0;
      shared.totals[q] = shared.largest[q] = 0;
    }
  }

  static LOCKSTEP_DEVICE uint32_t word_at(const std::byte* tile, size_t offset) {
    return *reinterpret_cast<const uint32_t*>(gpu::global(tile) + offset);
  }

  // The quads of elements that make up one part, with its padding.
  static LOCKSTEP_DEVICE uint32_t first_quad(const KvLayout& layout, uint32_t part) {
    return static_cast<uint32_t>(part == layout.blocks ? layout.padded_width
                                                       : part * layout.split) /
           4;
  }

  static LOCKSTEP_DEVICE void add_to_score(const KvLayout& layout, const Shared& shared,
                                           uint32_t part, uint32_t key, uint32_t q, int dot) {
    if (shared.tiles[key] == nullptr) return;
    const float key_scale =
        layout.int8_key(shared.positions[key]).scale(gpu::global(shared.tiles[key]), part);
    float& score = shared.scores[key * kStride + q];
    score = definitions::add_to_score(part == 0 ? 0 : score, dot, key_scale,
                                      shared.query_scales[part * kQueries + q]);
  }

  static LOCKSTEP_DEVICE void score_by_dp4a(const KvLayout& layout, const Shared& shared,
                                            uint32_t part) {
    const uint32_t key = gpu::thread();
    const std::byte* tile = shared.tiles[key];
    if (tile == nullptr) return;
    const Int8Slot slot = layout.int8_key(shared.positions[key]);
    int dots[kQueries] = {};
    LOCKSTEP_UNROLL(8)
    for (uint32_t quad = first_quad(layout, part); quad < first_quad(layout, part + 1); ++quad) {
      const uint32_t word = word_at(tile, slot.quant_offset(4 * quad));
      for (uint32_t q = 0; q < kQueries; ++q)
        dots[q] = gpu::dp4a(word, shared.quants[q * shared.query_words + quad], dots[q]);
    }
    for (uint32_t q = 0; q < kQueries; ++q) add_to_score(layout, shared, part, key, q, dots[q]);
  }

  // A warp takes its own threads' keys, eight at a time.
  static LOCKSTEP_DEVICE void score_by_mma(const KvLayout& layout, const Shared& shared,
                                           uint32_t part) {
    const uint32_t row = lane() / 4;
    for (uint32_t first = warp() * kWarpThreads; first < (warp() + 1) * kWarpThreads; first += 8) {
      const std::byte* tile = shared.tiles[first + row];
      const Int8Slot slot = layout.int8_key(shared.positions[first + row]);
      int dots[4] = {};
      LOCKSTEP_UNROLL(4)
      for (uint32_t quad = first_quad(layout, part) + lane() % 4;
           quad < first_quad(layout, part + 1); quad += 4) {
        const uint32_t queries[] = {shared.quants[row * shared.query_words + quad],
                                    shared.quants[(row + 8) * shared.query_words + quad]};
        const uint32_t word = tile != nullptr ? word_at(tile, slot.quant_offset(4 * quad)) : 0;
        int step[4];
        gpu::mma_k16(step, queries, &word, 0);
        for (uint32_t i = 0; i < 4; ++i) dots[i] += step[i];
      }
      for (uint32_t i = 0; i < 4; ++i)
        add_to_score(layout, shared, part, first + lane() % 4 * 2 + i % 2, row + i / 2 * 8,
                     dots[i]);
    }
  }

  static LOCKSTEP_DEVICE void score(const KvLayout& layout, const std::byte* tile,
                                    uint32_t position, const Shared& shared) {
    shared.tiles[gpu::thread()] = tile;
    shared.positions[gpu::thread()] = position;
    gpu::warp_barrier();
    for (uint32_t part = 0; part < layout.blocks; ++part) {
      if (tile != nullptr) {
        shared.value_scales[part * kKeys + gpu::thread()] =
            layout.int8_value(position).scale(gpu::global(tile), part);
      }
      if constexpr (kUsesMma) {
        score_by_mma(layout, shared, part);
      } else {
        score_by_dp4a(layout, shared, part);
      }
    }
  }

  // Turns scores into levels. kPartialSums lanes take a query, each with one of the partial sums.
  static LOCKSTEP_DEVICE void weigh(const TileKeys& keys, uint32_t first_slot,
                                    const Shared& shared) {
    constexpr uint32_t kOwnKeys = kKeys / kPartialSums;
    const uint32_t own = gpu::thread() % kPartialSums;
    for (uint32_t first = 2 * warp(); first < kQueries; first += 2 * kWarps) {
      const uint32_t q = first + lane() / kPartialSums;
      const VisibleKeys sees(keys, q, first_slot);
      const float largest = cap_and_find_largest(keys, sees, shared.scores + q, kStride);
      float weights[kOwnKeys];
      float sum = 0;
      LOCKSTEP_UNROLL(8)
      for (uint32_t i = 0; i < kOwnKeys; ++i) {
        const uint32_t key = own + i * kPartialSums;
        weights[i] =
            sees(key) ? definitions::coarse_weight(shared.scores[key * kStride + q], largest) : 0;
        sum += weights[i];
      }
      const float total = add_partial_sums(sum);
      if (own == 0 && q < kQueries) {
        shared.mergings[q] = Merging::of(shared.largest[q], shared.totals[q], largest,
                                         shared.faults[q] != 0 && total != 0 ? kNotANumber : total);
      }

      for (uint32_t part = 0; part < keys.attention.placement.layout.blocks; ++part) {
        float products[kOwnKeys];
        float peak = 0;
        LOCKSTEP_UNROLL(8)
        for (uint32_t i = 0; i < kOwnKeys; ++i) {
          const uint32_t key = own + i * kPartialSums;
          products[i] = sees(key) ? weights[i] * shared.value_scales[part * kKeys + key] : 0;
          peak = most(peak, products[i]);
        }
        const definitions::WeightRounding rounding(most_in_lanes<kPartialSums>(peak));
        if (q >= kQueries) continue;
        auto* levels =
            reinterpret_cast<uint8_t*>(shared.levels + (part * kQueries + q) * kLevelWords);
        LOCKSTEP_UNROLL(8)
        for (uint32_t i = 0; i < kOwnKeys; ++i)
          levels[own + i * kPartialSums] = static_cast<uint8_t>(rounding.level(products[i]));
        if (own == 0) shared.weight_scales[part * kQueries + q] = rounding.scale;
      }
    }
  }

  // Element i of four keys' values. They lie in one word, unless the keys were selected with gaps
  // or the cache is latent.
  static LOCKSTEP_DEVICE uint32_t value_word(const KvLayout& layout, const Shared& shared,
                                             uint32_t quad, uint32_t i) {
    const std::byte* const* tiles = shared.tiles + 4 * quad;
    const uint32_t* positions = shared.positions + 4 * quad;
    if (!layout.is_latent && tiles[0] != nullptr && tiles[3] != nullptr && positions[0] % 4 == 0 &&
        positions[3] == positions[0] + 3) {
      return word_at(tiles[0], layout.int8_value(positions[0]).quant_offset(i));
    }
    uint32_t word = 0;
    for (uint32_t k = 0; k < 4; ++k) {
      if (tiles[k] == nullptr) continue;
      const int quant = layout.int8_value(positions[k]).quant(gpu::global(tiles[k]), i);
      word |= static_cast<uint32_t>(quant & 0xFF) << (8 * k);
    }
    return word;
  }

  static LOCKSTEP_DEVICE void add_weighted_values(const KvLayout& layout, uint32_t first_key,
                                                  uint32_t end_key, const Shared& shared) {
    const auto width = static_cast<uint32_t>(layout.head_width);
    const auto part_of = [&](uint32_t i) {
      return layout.split > 0 && i >= layout.split ? 1u : 0u;
    };
    const auto add = [&](uint32_t q, uint32_t i, int dot) {
      const float sum = static_cast<float>(dot) * shared.weight_scales[part_of(i) * kQueries + q];
      shared.sums[q * width + i] = shared.mergings[q].apply(shared.sums[q * width + i], sum);
    };
    if constexpr (kUsesMma) {
      const uint32_t row = lane() / 4;
      for (uint32_t first = 8 * warp(); first < width; first += 8 * kWarps) {
        const uint32_t* levels = shared.levels + (part_of(first) * kQueries + row) * kLevelWords;
        int dots[4] = {};
        for (uint32_t key = first_key / 32 * 32; key < end_key; key += 32) {
          const uint32_t quad = key / 4 + lane() % 4;
          const uint32_t weights[] = {levels[quad], levels[8 * kLevelWords + quad],
                                      levels[quad + 4], levels[8 * kLevelWords + quad + 4]};
          const uint32_t values[] = {value_word(layout, shared, quad, first + row),
                                     value_word(layout, shared, quad + 4, first + row)};
          int step[4];
          gpu::mma_k32(step, weights, values, 0);
          for (uint32_t i = 0; i < 4; ++i) dots[i] += step[i];
        }
        for (uint32_t i = 0; i < 4; ++i) {
          const uint32_t element = first + lane() % 4 * 2 + i % 2;
          if (element < width) add(row + i / 2 * 8, element, dots[i]);
        }
      }
    } else {
      for (uint32_t i = gpu::thread(); i < width; i += kKeys) {
        const uint32_t* levels = shared.levels + part_of(i) * kQueries * kLevelWords;
        int dots[kQueries] = {};
        LOCKSTEP_UNROLL(4)
        for (uint32_t quad = first_key / 4; 4 * quad < end_key; ++quad) {
          const uint32_t word = value_word(layout, shared, quad, i);
          for (uint32_t q = 0; q < kQueries; ++q)
            dots[q] = gpu::dp4a(word, levels[q * kLevelWords + quad], dots[q]);
        }
        for (uint32_t q = 0; q < kQueries; ++q) add(q, i, dots[q]);
      }
    }
  }

  static LOCKSTEP_DEVICE void run(const Shape& a) { attend_to_segments<Int8AttendKernel>(a); }
};

}  // namespace

void add_int8_attention_kernels(KernelList& list) {
  constexpr auto kVariant = static_cast<size_t>(KvType::kInt8);
  add_kernel<Int8AttendKernel<1>>(list, kVariant);
  add_kernel<Int8AttendKernel<4>>(list, kVariant);
  add_kernel<Int8AttendKernel<16>>(list, kVariant);
}

}  // namespace lockstep::cuda
