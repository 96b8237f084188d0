#include "backend/cpu/self_check.h"

#include <algorithm>
#include <cmath>

#include "backend/cpu/isa.h"
#include "backend/cpu/kv_store.h"
#include "backend/cpu/panels.h"
#include "base/error.h"
#include "base/float_mode.h"
#include "base/function_ref.h"
#include "base/memory.h"
#include "numerics/random_weights.h"

namespace lockstep {
namespace {

bool same_blocks(const ActivationBlock& a, const ActivationBlock& b) {
  return same_bits({&a.scale, 1}, {&b.scale, 1}) &&
         same_bits({&a.scaled_sum, 1}, {&b.scaled_sum, 1}) &&
         std::equal(a.quants, a.quants + kBlockValues, b.quants);
}

bool same_partials(const KvLayout& layout, const float* a, const float* b, size_t count) {
  for (size_t q = 0; q < count; ++q, a += partial_floats(layout), b += partial_floats(layout)) {
    if (!same_bits({a, kPartialTotal + 1}, {b, kPartialTotal + 1}) ||
        !same_bits({a + kPartialValues, layout.padded_width},
                   {b + kPartialValues, layout.padded_width})) {
      return false;
    }
  }
  return true;
}

}  // namespace

KernelComparison::KernelComparison(const KernelTable& kernels, uint64_t seed)
    : kernels_(kernels), definitions_(kernel_table(Isa::kScalar)), random_(seed) {}

std::vector<float> KernelComparison::random_floats(size_t count, float magnitude) {
  std::vector<float> values(count);
  for (float& value : values) value = random_.signed_unit() * magnitude;
  return values;
}

bool KernelComparison::matmul_agrees(WeightType type, size_t inputs, size_t tokens,
                                     Activations activations) {
  Matrix matrix{type, 2 * tokens <= kTileTokens ? kPanelRows + 5 : kPanelRows, inputs};
  const Memory panel(matrix.bytes());
  matrix.data = panel.data();
  std::vector<std::vector<std::byte>> stored;
  std::vector<const std::byte*> rows;
  rows.reserve(matrix.outputs);
  for (size_t row = 0; row < matrix.outputs; ++row) {
    rows.push_back(stored.emplace_back(random_weights(type, inputs, 1, random_)).data());
  }
  pack_panel(matrix, std::span(rows).first(kPanelRows), matrix.data);
  if (matrix.panels() > 1) pack_panel(matrix, std::span(rows).subspan(kPanelRows), matrix.panel(1));
  const std::vector<float> floats = random_floats(tokens * inputs, 4);
  return matmul_agrees(matrix, floats, activations);
}

bool KernelComparison::matmul_agrees(const Matrix& matrix, std::vector<float> floats,
                                     Activations activations) {
  const size_t inputs = matrix.inputs;
  const size_t tokens = floats.size() / inputs;
  std::vector<ActivationBlock> blocks(tokens * divide_up(inputs, kBlockValues));
  Matrix taking = matrix;
  taking.takes_int8 = is_quantised(matrix.type) && activations != Activations::kF32;
  taking.takes_bfloat = matrix.type == WeightType::kBF16 && activations == Activations::kBF16;
  const auto multiply = [&](const KernelTable& table, size_t count) {
    for (size_t t = 0; t < count; ++t)
      table.quantise(&floats[t * inputs], inputs, &blocks[t], tokens);
    std::vector<float> sums(matrix.panels() * count * kPanelRows, NAN);
    table.multiply_for(taking)({matrix.data, matrix.panels(), matrix.panel_bytes()}, inputs,
                               {floats.data(), inputs, blocks.data(), tokens}, count, sums.data());
    return sums;
  };
  const std::vector<float> expected = multiply(definitions_, tokens);
  for (size_t count = 1; count <= tokens; ++count) {
    const std::vector<float> found = multiply(kernels_, count);
    const size_t size = count * kPanelRows;
    for (size_t p = 0; p < matrix.panels(); ++p) {
      if (!same_bits({&found[p * size], size}, {&expected[p * tokens * kPanelRows], size}))
        return false;
    }
  }
  return true;
}

bool KernelComparison::attention_agrees(const KvLayout& layout, std::span<const KeyRange> queries,
                                        float score_cap) {
  // Slots that no query sees stay NaN.
  std::vector<std::byte> memory(kSegmentTiles * layout.tile_bytes, std::byte{0xFF});
  SegmentTiles tiles;
  for (size_t t = 0; t < kSegmentTiles; ++t) tiles[t] = &memory[t * layout.tile_bytes];
  for (size_t key = 0; key < kSegmentKeys; ++key) {
    const auto sees = [&](KeyRange keys) { return keys.begin <= key && key < keys.end; };
    if (std::none_of(queries.begin(), queries.end(), sees)) continue;
    std::vector<float> both = random_floats(2 * layout.head_width, 1);
    store_key_and_value(kernels_, layout, both.data(), &both[layout.head_width],
                        &memory[key / kTileKeys * layout.tile_bytes], key % kTileKeys);
  }

  const std::vector<float> vectors = random_floats(queries.size() * layout.head_width, 1);
  std::vector<SegmentQuery> inputs;
  std::vector<Int8Query> rounded(queries.size());
  const bool is_int8 = layout.type == KvType::kInt8;
  for (size_t q = 0; q < queries.size(); ++q) {
    inputs.push_back({&vectors[q * layout.head_width], queries[q], &rounded[q]});
    if (is_int8) round_query(kernels_, layout, inputs[q].vector, rounded[q]);
  }
  const auto attend = [&](const KernelTable& table, size_t count, float* partials) {
    if (!is_int8)
      return table.attend_segment(layout, tiles, inputs.data(), count, score_cap, partials);
    table.attend_int8_segment(layout, tiles, tiles, inputs.data(), count, score_cap, partials);
  };
  const size_t stride = partial_floats(layout);
  std::vector<float> expected(inputs.size() * stride);
  attend(definitions_, inputs.size(), expected.data());
  for (size_t count = 1; count <= inputs.size(); ++count) {
    std::vector<float> found(count * stride, NAN);
    attend(kernels_, count, found.data());
    if (!same_partials(layout, found.data(), expected.data(), count)) return false;
  }

  // Each query's partial stands in for the later keys of the query before it.
  const size_t pairs = inputs.size() - 1;
  const std::vector<float> later(expected.begin() + stride, expected.end());
  std::vector<float> found = expected;
  definitions_.merge_partials(layout, expected.data(), later.data(), pairs);
  kernels_.merge_partials(layout, found.data(), later.data(), pairs);
  return same_partials(layout, found.data(), expected.data(), pairs);
}

bool KernelComparison::index_scores_agree(size_t heads, size_t width, size_t tiles, bool is_half) {
  const std::vector<float> vectors = random_floats(heads * width, 1);
  std::vector<float> keys = random_floats(tiles * width * kIndexLanes, 1);
  keys[1] = NAN;
  std::vector<Half> halves(keys.size());
  std::transform(keys.begin(), keys.end(), halves.begin(), to_half);
  std::vector<const std::byte*> list;
  for (size_t tile = 0; tile < tiles + kSpareIndexTiles; ++tile) {
    const size_t at = tile % tiles * width * kIndexLanes;
    list.push_back(is_half ? reinterpret_cast<std::byte*>(&halves[at])
                           : reinterpret_cast<std::byte*>(&keys[at]));
  }
  const auto scores_by = [&](const KernelTable& table) {
    std::vector<float> scores((tiles + 1) * kIndexLanes, NAN);
    table.score_blocks({vectors.data(), heads, width, is_half}, list.data(), tiles, scores.data());
    scores.resize(tiles * kIndexLanes);
    return scores;
  };
  return same_bits(scores_by(kernels_), scores_by(definitions_));
}

bool KernelComparison::recurrence_agrees(size_t key_width, size_t tokens, bool by_delta_rule) {
  const std::vector<float> vectors = random_floats((tokens + 1) * key_width, 0.5f);
  std::vector<RecurrenceStep> steps;
  steps.reserve(tokens);
  for (size_t t = 0; t < tokens; ++t) {
    steps.push_back({&vectors[t * key_width], &vectors[(t + 1) * key_width],
                     std::abs(random_.signed_unit()), random_.signed_unit()});
  }
  // The state, then the tokens' values.
  std::vector<float> expected = random_floats((key_width + tokens) * kStripValues, 1);
  std::vector<float> found = expected;
  const size_t values = key_width * kStripValues;
  definitions_.recur(expected.data(), key_width, steps.data(), tokens, by_delta_rule,
                     &expected[values]);
  kernels_.recur(found.data(), key_width, steps.data(), tokens, by_delta_rule, &found[values]);
  return same_bits(found, expected);
}

std::string_view KernelComparison::differing_row_operation(const std::vector<float>& x) {
  const size_t n = x.size();
  const std::vector<float> other = random_floats(n, 1);
  const float* y = other.data();
  std::string_view differing;
  using Kernels = const KernelTable&;
  const auto compare = [&](std::string_view name, FunctionRef<void(Kernels, float*)> operation) {
    std::vector<float> expected = x;
    std::vector<float> found = x;
    operation(definitions_, expected.data());
    operation(kernels_, found.data());
    if (!same_bits(found, expected)) differing = name;
  };
  compare("rms_norm", [&](Kernels k, float* v) { k.rms_norm(v, y, 1e-5f, n, v); });
  compare("layer_norm", [&](Kernels k, float* v) { k.layer_norm(v, y, 1e-5f, n, v); });
  compare("add", [&](Kernels k, float* v) { k.add(v, y, n); });
  compare("multiply_by", [&](Kernels k, float* v) { k.multiply_by(v, y, n); });
  compare("scale", [&](Kernels k, float* v) { k.scale(v, 0.3f, n); });
  compare("exp", [&](Kernels k, float* v) { k.exp(v, n); });
  compare("silu", [&](Kernels k, float* v) { k.activate(Activation::kSilu, v, n); });
  compare("gelu", [&](Kernels k, float* v) { k.activate(Activation::kGelu, v, n); });
  compare("quick_gelu", [&](Kernels k, float* v) { k.activate(Activation::kQuickGelu, v, n); });
  compare("erf_gelu", [&](Kernels k, float* v) { k.activate(Activation::kErfGelu, v, n); });
  compare("shift", [&](Kernels k, float* v) { k.shift(v, 0.7f, n); });
  compare("sigmoid", [&](Kernels k, float* v) { k.activate(Activation::kSigmoid, v, n); });
  compare("tanh", [&](Kernels k, float* v) { k.activate(Activation::kTanh, v, n); });
  compare("squared_relu", [&](Kernels k, float* v) { k.activate(Activation::kSquaredRelu, v, n); });
  compare("limit", [&](Kernels k, float* v) { k.limit(v, 0, 2.5f, n); });
  compare("flush_tiny_state", [&](Kernels k, float* v) { k.flush_tiny_state(v, n); });
  compare("convolve", [&](Kernels k, float* v) {
    const float* inputs[] = {x.data(), x.data() + n / 3, x.data() + n / 2};
    k.convolve(inputs, y, 3, n / 3, v);
  });
  compare("rotate", [&](Kernels k, float* v) { k.rotate(v, y, y + n / 2, n / 2); });
  compare("clamp", [&](Kernels k, float* v) { k.clamp(v, 2.5f, n); });
  compare("all_finite", [&](Kernels k, float* v) { *v = k.all_finite(v, n) ? 1 : 0; });
  compare("largest", [&](Kernels k, float* v) {
    k.clamp(v, INFINITY, n);
    *v = k.largest(v, n);
  });
  for (size_t size = 2; size <= n; size *= 4) {
    compare("hadamard", [&](Kernels k, float* v) { k.hadamard(v, size, n / size * size); });
  }
  compare("round_head_part", [&](Kernels k, float* v) {
    std::vector<int8_t> quants(n, 1);
    const float scale = k.round_head_part(v, n, quants.data());
    std::copy(quants.begin(), quants.end(), v);
    if (n > 1) v[n / 2] = scale;
  });
  compare("to_halves", [&](Kernels k, float* v) {
    std::vector<Half> halves(n);
    k.to_halves(v, n, halves.data());
    for (size_t i = 0; i < n; ++i) v[i] = widen(halves[i]);
  });

  std::vector<ActivationBlock> expected(divide_up(n, kBlockValues));
  std::vector<ActivationBlock> found(expected.size());
  definitions_.quantise(x.data(), n, expected.data(), 1);
  kernels_.quantise(x.data(), n, found.data(), 1);
  return std::equal(found.begin(), found.end(), expected.begin(), same_blocks) ? differing
                                                                               : "quantise";
}

void self_check(const KernelTable& kernels, std::span<const WeightType> types,
                Activations activations) {
  const StandardFloatMode float_mode;
  const auto require = [](bool agrees, std::string_view kernel) {
    if (agrees) return;
    fail(ErrorKind::kNumeric,
         "the tuned {} kernel disagrees with its definition on this machine; "
         "choose another --isa, and please report this",
         kernel);
  };
  KernelComparison comparison(kernels, 1);
  const std::string_view differing =
      comparison.differing_row_operation(comparison.random_floats(83, 70));
  require(differing.empty(), differing);
  constexpr size_t kTokens = 11;  // reaches each way to read a panel, and the widest tile
  for (const WeightType type : types) {
    const size_t inputs =
        is_quantised(type) ? round_up(64, info_of(type).block_values) : kChainInputs + 3;
    require(comparison.matmul_agrees(type, inputs, kTokens, activations), info_of(type).name);
  }
  for (const bool by_delta_rule : {false, true}) {
    require(comparison.recurrence_agrees(9, 3, by_delta_rule), "recurrence");
  }
  for (const bool is_half : {false, true})
    require(comparison.index_scores_agree(7, 9, 3, is_half), "indexer");
  constexpr KeyRange kQueries[] = {{0, 40}, {0, 41}, {3, 70}, {17, 33}, {20, 35}, {1, 66}, {0, 0}};
  for (const KvType type : {KvType::kF16, KvType::kF32, KvType::kQ8_0, KvType::kInt8}) {
    require(comparison.attention_agrees({type, 72}, kQueries), "attention");
    require(comparison.attention_agrees({type, 24, KvKind::kLatent}, kQueries, 2), "attention");
  }
}

}  // namespace lockstep
