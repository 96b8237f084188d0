// The CPU's arithmetic, as single-threaded kernels. tuned/ fills the table with SIMD kernels for
// each instruction set, and scalar/ with plain ones for any other CPU. All give the same bits.
#pragma once

#include <array>
#include <cstddef>

#include "backend/cpu/tuning.h"
#include "backend/matrix.h"
#include "numerics/blocks.h"
#include "numerics/kv_tile.h"
#include "numerics/weight_type.h"

namespace lockstep {

// Tokens' activations, in the forms that the matrices about to read them need.
struct Operand {
  float* floats = nullptr;  // [token][input]
  size_t float_stride = 0;
  ActivationBlock* blocks = nullptr;  // [block][token]
  size_t block_stride = 0;
};

// Panels of one matrix. Memory comes faster in several streams than in one, so a kernel
// reads a little of each panel in turn.
struct Panels {
  const std::byte* first;
  size_t count = 1;
  size_t stride = 0;
  // The rows of each that are wanted, in whole strips. A kernel may compute the others too.
  size_t first_row = 0;
  size_t end_row = kPanelRows;

  const std::byte* operator[](size_t index) const { return first + index * stride; }
};

// The most tokens, times panels, in one call of a matmul kernel. Its sums stay in the L1 cache.
inline constexpr size_t kTileTokens = 48;

inline constexpr size_t kSegmentTiles = kSegmentKeys / kTileKeys;
inline constexpr size_t kSegmentQueries = 48;  // the most in one call of attend_segment

// A query as attention in integers takes it. One with a fault has scales of zero.
struct Int8Query {
  alignas(64) int8_t quants[kMaxHeadWidth];  // padded with zeros
  float scales[kMostHeadParts];
  int32_t sums[kMostHeadParts];  // of the quants
  bool has_fault;
};

// One head of one token, already scaled. Its keys are counted from the segment's first.
struct SegmentQuery {
  const float* vector;
  KeyRange keys;
  const Int8Query* rounded = nullptr;  // for int8; those of one call lie in one array, in order
};

// Every tile must be readable, though slots that no query sees may hold anything.
using SegmentTiles = std::array<const std::byte*, kSegmentTiles>;

// A query's attention over some of its keys is a row of floats, a "partial":
//
//   [0]    the largest score
//   [1]    the sum of exp(score - largest); zero if, and only if, there was no key
//   [16..] the sum of exp(score - largest) * value, padded_width wide
inline constexpr size_t kPartialLargest = 0;
inline constexpr size_t kPartialTotal = 1;
inline constexpr size_t kPartialValues = 16;

constexpr size_t partial_floats(const KvLayout& layout) {
  return kPartialValues + layout.padded_width;
}

// What one token does to one head's state.
struct RecurrenceStep {
  const float* key;
  const float* query;
  float decay;
  float rate;
};

// The scores of an indexer's blocks are computed a few tiles at a time, and may read past the last.
inline constexpr size_t kSpareIndexTiles = 3;

struct IndexQuery {
  const float* heads;
  size_t head_count;
  size_t width;
  bool is_half;  // the keys; otherwise they are float32
};

struct KernelTable {
  Tuning tuning;  // it chooses among tuned kernels, so it is set before they are installed

  // sums[panel][token], kPanelRows wide and aligned, is that panel times that token's activations.
  using Multiply = void (*)(Panels panels, size_t inputs, const Operand& operand, size_t tokens,
                            float* sums);
  std::array<Multiply, kWeightTypes.size()> multiply_floats;
  std::array<Multiply, kWeightTypes.size()> multiply_blocks;  // null for float weights
  // Up to so many tokens, multiply_blocks computes only the rows that are wanted.
  std::array<size_t, kWeightTypes.size()> strip_tokens;
  Multiply multiply_bfloats;  // for a matrix that takes_bfloat; it rounds the floats itself
  [[nodiscard]] Multiply multiply_for(const Matrix& matrix) const {
    if (matrix.takes_bfloat) return multiply_bfloats;
    return (matrix.takes_int8 ? multiply_blocks
                              : multiply_floats)[static_cast<size_t>(matrix.type)];
  }

  // Fills divide_up(count, 32) blocks, `stride` apart; the last is padded with zeros. They are for
  // the matmuls of the same table.
  void (*quantise)(const float* x, size_t count, ActivationBlock* blocks, size_t stride);

  // `out` may be `x`.
  void (*rms_norm)(const float* x, const float* weight, float epsilon, size_t count, float* out);
  void (*layer_norm)(const float* x, const float* weight, float epsilon, size_t count, float* out);

  // These work on `x` in place.
  void (*add)(float* x, const float* addend, size_t count);
  void (*multiply_by)(float* x, const float* factor, size_t count);
  void (*scale)(float* x, float factor, size_t count);
  void (*shift)(float* x, float addend, size_t count);
  void (*exp)(float* x, size_t count);
  void (*activate)(Activation activation, float* x, size_t count);
  // NaN stays NaN in these two.
  void (*limit)(float* x, float low, float high, size_t count);
  void (*flush_tiny_state)(float* x, size_t count);
  // Turns each pair (x[i], x[pairs + i]).
  void (*rotate)(float* x, const float* cosines, const float* sines, size_t pairs);
  // The unnormalised Walsh-Hadamard transform of each `size` values, a power of two.
  void (*hadamard)(float* x, size_t size, size_t count);
  // Limits the magnitude, and turns NaN into zero.
  void (*clamp)(float* x, float limit, size_t count);

  void (*to_halves)(const float* x, size_t count, Half* out);
  bool (*all_finite)(const float* x, size_t count);
  // Of values that are not NaN. A zero comes back positive.
  float (*largest)(const float* x, size_t count);

  // Writes one partial for each query, partial_floats(layout) apart. A `score_cap` of 0 is none.
  void (*attend_segment)(const KvLayout& layout, const SegmentTiles& tiles,
                         const SegmentQuery* queries, size_t count, float score_cap,
                         float* partials);
  // The same for int8. `next` are the tiles that will be needed next, which it may prefetch.
  void (*attend_int8_segment)(const KvLayout& layout, const SegmentTiles& tiles,
                              const SegmentTiles& next, const SegmentQuery* queries, size_t count,
                              float score_cap, float* partials);
  float (*round_head_part)(const float* x, size_t count, int8_t* quants);
  // Folds each of `later` into the same query's partial over the keys before it. There are at
  // most kSegmentQueries.
  void (*merge_partials)(const KvLayout& layout, float* earlier, const float* later, size_t count);

  // A block's score adds, head by head, each chain of key * query that is above zero; so it is
  // never NaN. kSpareIndexTiles more must be readable, and `scores` has room for one more.
  void (*score_blocks)(const IndexQuery& query, const std::byte* const* tiles, size_t count,
                       float* scores);

  // out[i] is a chain over the taps, oldest first, of weights[tap * count + i] * inputs[tap][i].
  void (*convolve)(const float* const* inputs, const float* weights, size_t taps, size_t count,
                   float* out);
  // Carries one strip through `count` tokens. For each, with v its row of `values`:
  //
  //   u = rate * v,   or by the delta rule,   u = rate * (v - decay * state^T key)
  //   state = decay * state + key u^T
  //   v = state^T query
  void (*recur)(float* state, size_t key_width, const RecurrenceStep* steps, size_t count,
                bool by_delta_rule, float* values);

  // Only tuned tables have these. Each returns the bytes that it read, or its multiply-adds.
  struct Probes {
    size_t (*read)(const std::byte* data, size_t bytes, size_t streams);
    size_t (*multiply_bytes)(size_t steps);
    size_t (*multiply_floats)(size_t steps);
    size_t (*multiply_bfloats)(size_t steps);  // only for a CPU with bfloat16 dot products
  } probes;
};

}  // namespace lockstep
