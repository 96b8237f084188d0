// Each kernel's arguments, which the host fills in and kernels/ reads. The type names the kernel.
// Every pointer is an address on the device.
#pragma once

#include <cstdint>
#include <tuple>

#include "backend/operations.h"
#include "base/integers.h"

namespace lockstep::cuda {

inline constexpr uint32_t kWarpThreads = 32;

// Kernels that give each thread one element take rows along x and columns along y. These row
// operations are their own arguments: op::Scale, Blend, Activate, Gate, SoftCap, Clamp, MixStreams
// and Inject. So are op::CheckFinite and op::GateByMatch, which take a block for a row or stream.

// Copies, or with no `from`, fills.
struct MoveBytes {
  const std::byte* from;
  std::byte* to;
  size_t bytes;
  std::byte value;
};

struct GatherRows {
  Rows x;
  const size_t* rows;
  size_t count;
};

struct FillRotations {
  const float* frequencies;
  float gain;
  size_t lag;
  const size_t* positions;
  Rows output;
};

// From a matrix's panels, or with no `rows`, from a file's rows that were sent one after another.
struct DecodeRows {
  WeightType type;
  const std::byte* data;
  size_t row_bytes;
  const size_t* rows;
  Rows output;
  bool accumulates;
};

// ---- Matmuls

// 32 activations of one token, rounded to int8. Inputs 4t.. and 16 + 4t.. are in words 2t and 2t +
// 1, as thread t of a tensor core's group of four wants them.
struct alignas(16) Int8Block {
  uint32_t words[8];
  float scale;
  float scaled_sum;           // scale * the sum of all 32
  float scaled_half_sums[2];  // the same for each 16
};

// Makes what a matmul reads from a row: its norm or an MLP's activation, in the matrix's order of
// inputs, as floats or as int8. Each block along x takes one group of one row, and each along y
// `chunk` values of it.
struct PrepareInput {
  Rows input;
  size_t group;
  Norm norm;
  bool shares_weights;  // between the groups
  Rows up;              // optional
  Activation activation;
  float limit;
  float up_offset;
  const uint32_t* order;  // optional
  size_t chunk;
  Rows floats;            // optional
  Int8Block* blocks;      // optional; [row][block]
  bool rounds_to_bfloat;  // the floats
};
inline constexpr uint32_t kNormChunk = 4096;  // values in shared memory at a time

// Consecutive rows of the input that one expert takes.
struct ExpertTile {
  uint32_t expert;
  uint32_t first;
  uint32_t count;
};

struct ExpertMatrix {
  const std::byte* panels;  // null for an expert to skip
  const float* bias;
  float sum_scale;
};

// Matrices of one type, with one input. Blocks along x take their outputs, one matrix after
// another, and those along y take the tokens.
struct Matmul {
  struct Part {
    const std::byte* panels;
    const float* bias;
    float sum_scale;              // before the bias
    const ExpertMatrix* experts;  // instead of those three
    Rows output;
    float scale;
    bool accumulates;
    uint32_t end_block;
  };
  static constexpr size_t kMaxParts = 4;

  Part parts[kMaxParts];
  WeightType type;
  uint32_t inputs;
  uint32_t panel_bytes;
  uint32_t tokens;
  uint32_t tile_tokens;
  const Int8Block* blocks;
  Rows floats;                 // aligned to 16 bytes
  const ExpertTile* tiles;     // for experts: one for each block along y
  const uint32_t* input_rows;  // optional: the input's row for each of the output's
};

// For up to kFewTokens at a time. Each warp takes kChainInputs, of kWarpThreads outputs.
struct MultiplyFew : Matmul {};
inline constexpr uint32_t kFewTokens = 4;
// As many as a multiprocessor has registers for. Small blocks with a minimum need more of them.
template <class Block>
inline constexpr uint32_t kMostFewWarps = HasMinimum<Block>&& Block::kValues == 32 ? 12 : 16;
inline constexpr uint32_t kFewSumBytes = kFewTokens * kWarpThreads * sizeof(float);
inline constexpr uint32_t kChainBlocks = kChainInputs / kBlockValues;

// The fused multiply-adds that kChainInputs of a type add to an output's sum.
template <class Block>
constexpr uint32_t terms_in_chain() {
  if constexpr (!IsQuantised<Block>) {
    return 1;
  } else {
    return kChainInputs / Block::kGroupValues * (HasMinimum<Block> ? 2 : 1);
  }
}

// On tensor cores, with four warps that each take 16 * kRowTiles outputs of 8 * kTokenTiles tokens.
template <uint32_t kRowTiles, uint32_t kTokenTiles>
struct MultiplyTiles : Matmul {
  static constexpr uint32_t kThreads = 4 * kWarpThreads;
  static constexpr uint32_t kOutputs = 4 * 16 * kRowTiles;
  static constexpr uint32_t kTokens = 8 * kTokenTiles;

  // Inputs pass through shared memory in stages, of which the later are still being copied.
  template <class Block>
  struct Staging {
    static constexpr uint32_t kInputs = Block::kValues > 128 ? Block::kValues : 128;
    static constexpr uint32_t kBlocks = kInputs / kBlockValues;
    static constexpr uint32_t kPanelBytes = kInputs / Block::kValues * sizeof(Block);
    static constexpr uint32_t kSums = HasMinimum<Block> ? kBlockValues / Block::kGroupValues : 0;
    static constexpr uint32_t kBytes =
        kOutputs / kPanelRows * kPanelBytes + kBlocks * kTokens * (kBlockValues + 4 + 4 * kSums);
    static constexpr uint32_t kStages = kRowTiles == 1 ? 4 : kInputs > 128 ? 2 : 3;
  };
};
using MultiplyNarrow = MultiplyTiles<1, 2>;
using MultiplyWide = MultiplyTiles<2, 8>;

// Float inputs of many tokens, by weights of any type. A block takes one panel.
struct MultiplyFloats : Matmul {
  static constexpr uint32_t kTokens = 64;
  static constexpr uint32_t kInputs = 32;
  static constexpr uint32_t kTokenStride = kTokens + 4;
  static constexpr uint32_t kSharedBytes = kInputs * (kPanelRows + kTokenStride) * sizeof(float);
};

// ---- Experts

struct RouteRows {
  Rows logits;
  Routing routing;
  Rows choices;

  // Shared memory has three arrays of this length. nvcc reads a loop's last floats four at a time,
  // so without the padding it would read into the next array while other threads write that.
  [[nodiscard]] constexpr size_t padded_experts() const { return round_up(logits.width, 4); }
};

// Orders the tokens' choices by expert. It takes one block.
struct SortChoices {
  Rows choices;
  uint32_t experts;
  uint32_t tile_tokens;
  uint32_t tile_count;
  ExpertTile* tiles;     // those that are left over get a count of 0
  uint32_t* input_rows;  // the token at each place in that order
  uint32_t* places;      // of each token's choices
};

struct CombineExperts {
  Rows choices;
  const uint32_t* places;
  Rows results;
  Rows output;
};

// For op::ProjectHeads, each head is taken as an expert. `parts` and `results` have a row for each
// head of each token, by head.
struct HeadRows {
  Rows input;
  Rows parts;
  Rows results;
  Rows output;
  uint32_t heads;
};
struct SplitHeads : HeadRows {};  // from the input into the parts
struct JoinHeads : HeadRows {};   // from the results, and the input, into the output

// ---- Recurrences

struct StateSpan {
  float* state;
  uint32_t first_row;
  uint32_t rows;
  uint32_t certain_rows;
  uint32_t start;
};

struct ConvolveRows {
  Convolution convolution;
  const StateSpan* spans;
  const uint32_t* span_of_row;
  Rows input;
  Rows output;
};

// Takes spans along x.
struct AdvanceConvolution : ConvolveRows {};

struct ConvolveDynamically {
  DynamicConvolution convolution;
  const StateSpan* spans;
  const uint32_t* span_of_row;
  Rows input;
  Rows row_weights;
  Rows output;
};

// A warp carries one strip, along x, through one span, along y.
struct RecurStrips {
  static constexpr uint32_t kStagedTokens = 8;
  static constexpr uint32_t kUsualKeyWidth = 128;  // for which variant 1 is faster

  Recurrence recurrence;
  const StateSpan* spans;
  Rows queries;
  Rows keys;
  Rows values;
  Rows steps;
  Rows rates;
};

// ---- Attention

struct AttentionRow {
  std::byte* const* pages;
  std::byte* const* index_pages;
  uint32_t first_page;
  uint32_t position;
  uint32_t begin;  // of the keys that it sees
  uint32_t end;
  uint32_t stores_keys;
  uint32_t stores_index;
};

struct KeyList {
  const uint32_t* keys;
  size_t count;
};

// A warp norms, rotates or stores one head of one row. A row's heads are its queries, keys and
// any values, then the indexer's queries and its key.
struct PrepareHeads {
  static constexpr uint32_t kWarps = 4;

  Rows queries;
  Rows keys;
  Rows values;
  Rows rotations;
  Norm query_norm;
  Norm key_norm;
  float scale;
  KvPlacement placement;
  const AttentionRow* rows;
  uint32_t heads;
  uint32_t* faults;  // [row][head]: whether a key, a value or the indexer's input is not finite

  Rows index_queries;
  Rows pooled;
  Rows block_rotations;
  Norm index_query_norm;
  Norm index_key_norm;
  IndexPlacement index_placement;
};

// Consecutive queries of one KV head, by row and then by head, which see the same pages.
struct QueryTile {
  uint32_t first;
  uint32_t count;
};

// Blocks along x take a tile of one KV head. With `partials`, each along y takes one segment, and
// MergeSegments follows; otherwise one block takes them all.
struct Attention {
  Rows queries;
  KvPlacement placement;
  uint32_t group;
  const AttentionRow* rows;
  const KeyList* lists;  // optional, for each row from `first_listed_row`; a tile then has one row
  uint32_t first_listed_row;
  const QueryTile* tiles;
  uint32_t tile_queries;
  uint32_t segments;
  const uint32_t* faults;
  uint32_t fault_heads;
  const float* sinks;  // optional
  float score_cap;
  float* partials;  // [block along x][query][segment][the largest score, the total, the values]
};

template <uint32_t kTileQueries>
struct AttendTiles : Attention {
  static constexpr uint32_t kQueries = kTileQueries;
  static constexpr uint32_t kWeightStride = kQueries > 4 ? kQueries + 4 : kQueries;

  // For int8. The padding puts the rows that an mma reads at once into different banks.
  static constexpr uint32_t kLevelWords = kSegmentKeys / 4 + 4;
  static constexpr size_t query_words(size_t width) { return round_up(width, 32) / 4 + 4; }

  static constexpr size_t shared_bytes(const KvLayout& layout) {
    const size_t width = layout.head_width;
    const size_t own_words =
        layout.type != KvType::kInt8
            ? kSegmentKeys + kQueries * width
            : (1 + kMostHeadParts) * kSegmentKeys +
                  kQueries * (query_words(width) + 1 + kMostHeadParts * (2 + kLevelWords));
    return kSegmentKeys * sizeof(std::byte*) +
           (kSegmentKeys * kWeightStride + kQueries * (width + 8) + own_words) * sizeof(float);
  }
};

// Takes the queries of a tile along y.
struct MergeSegments : Attention {};

// For rows that are past the indexer's dense_end(), from `first_row`.
struct KeySelection {
  Rows queries;
  IndexPlacement placement;
  const AttentionRow* rows;
  uint32_t first_row;
  uint32_t budget_blocks;
  Rows scores;
  uint32_t* keys;  // [row][the most that one selects]
  KeyList* lists;
};
struct ScoreBlocks : KeySelection {};
struct SelectBlocks : KeySelection {};

// ---- Probes of the card's ceilings

struct ProbeReads {
  const std::byte* data;
  size_t bytes;
  uint32_t* sink;
};
struct ProbeArithmetic {
  uint32_t steps;
  bool is_int8;
  uint32_t* sink;
};
inline constexpr uint32_t kProbeChains = 8;

using Kernels =
    std::tuple<MoveBytes, GatherRows, FillRotations, DecodeRows, op::Scale, op::Blend, op::Activate,
               op::Gate, op::SoftCap, op::Clamp, op::MixStreams, op::Inject, op::CheckFinite,
               op::GateByMatch, PrepareInput, MultiplyFew, MultiplyNarrow, MultiplyWide,
               MultiplyFloats, RouteRows, SortChoices, CombineExperts, SplitHeads, JoinHeads,
               ConvolveRows, AdvanceConvolution, ConvolveDynamically, RecurStrips, PrepareHeads,
               AttendTiles<1>, AttendTiles<4>, AttendTiles<16>, MergeSegments, ScoreBlocks,
               SelectBlocks, ProbeReads, ProbeArithmetic>;

// Some kernels are compiled for each weight type or KV type, which is then their variant.
inline constexpr uint32_t kVariants = kWeightTypes.size();
inline constexpr uint32_t kKernelIds = std::tuple_size_v<Kernels> * kVariants;

template <class Arguments, size_t kIndex = 0>
constexpr uint32_t kernel_id(size_t variant = 0) {
  if constexpr (std::is_same_v<Arguments, std::tuple_element_t<kIndex, Kernels>>) {
    return kIndex * kVariants + variant;
  } else {
    return kernel_id<Arguments, kIndex + 1>(variant);
  }
}

}  // namespace lockstep::cuda
