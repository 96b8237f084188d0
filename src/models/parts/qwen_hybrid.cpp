#include "models/parts/qwen_hybrid.h"

#include <cmath>
#include <numeric>

#include "base/error.h"
#include "models/parts/recurrent_parts.h"
#include "models/parts/rotary_settings.h"

namespace lockstep {
namespace {

Recurrence read_shape(const Settings& settings) {
  const size_t key_heads = settings.size({"linear_num_key_heads", "ssm.group_count"}, kMaxHeads);
  const size_t value_heads =
      settings.size({"linear_num_value_heads", "ssm.time_step_rank"}, kMaxHeads);
  const size_t stated = settings.size({"linear_value_head_dim", "ssm.inner_size"}, kMaxWidth);
  if (value_heads % key_heads != 0 || (settings.is_gguf() && stated % value_heads != 0)) {
    fail(ErrorKind::kCorrupt,
         "expected equal DeltaNet heads in equal groups, found {} value and {} key heads",
         value_heads, key_heads);
  }
  return {.key_heads = key_heads,
          .key_width = settings.size({"linear_key_head_dim", "ssm.state_size"}, kMaxWidth),
          .value_heads = value_heads,
          .value_width = settings.is_gguf() ? stated / value_heads : stated,
          .by_delta_rule = true,
          .key_heads_cycle = settings.is_gguf() && settings.architecture() != "qwen3next"};
}

// factor * x / sqrt(sum of squares + 1e-6), as an RMS norm.
Norm unit_length_norm(ModelBuilder& builder, size_t width, float factor) {
  const auto count = static_cast<float>(width);
  return {Norm::Kind::kRms, 1e-6f / count,
          builder.keep(std::vector(width, factor / std::sqrt(count)))};
}

// Qwen3-Next fuses projections: for each key head in turn, a tensor has so many rows of each part.
// This takes the `wanted` parts, each for all the heads.
const Linear* read_fused(ModelBuilder& builder, const Name& name, size_t heads,
                         const std::vector<size_t>& parts, std::initializer_list<size_t> wanted) {
  const size_t each = std::accumulate(parts.begin(), parts.end(), size_t{0});
  if (builder.rows_of(name + Name{".weight", ".weight"}) != heads * each)
    return builder.linear(name, {heads * each, builder.model().width});  // which says what is wrong
  RowOrder order;
  for (const size_t part : wanted) {
    const size_t first = std::accumulate(parts.begin(), parts.begin() + part, size_t{0});
    for (size_t row = 0; row < heads * parts[part]; ++row)
      order.listed.push_back(
          static_cast<uint32_t>(row / parts[part] * each + first + row % parts[part]));
  }
  return builder.linear(name, {order.listed.size(), builder.model().width, order, heads * each});
}

}  // namespace

bool is_delta_net_block(const ModelBuilder& builder, size_t index) {
  const Settings& settings = builder.settings();
  if (settings.is_gguf()) return builder.has_tensor(Decoder::in_block(index, {"", "ssm_a"}));
  const auto kind = settings.kind_of_block(
      index, {"linear_attention", "full_attention", "indexed_attention", "qwen_sparse_attention"});
  if (kind) return *kind == "linear_attention";
  return (index + 1) % settings.size({"full_attention_interval", ""}, kMaxLayers, 4) != 0;
}

DeltaNetParts read_delta_net(ModelBuilder& builder, const Decoder& decoder, size_t index,
                             const Branch& branch) {
  const Recurrence shape = read_shape(builder.settings());
  const size_t taps =
      builder.settings().size({"linear_conv_kernel_dim", "ssm.conv_kernel"}, kMaxTaps, 4);
  const size_t values = shape.value_heads * shape.value_width;
  const size_t channels = 2 * shape.key_heads * shape.key_width + values;
  const Name module = Decoder::in_block(index, {"linear_attn.", ""});
  const size_t group = shape.value_heads / shape.key_heads;
  const Name wide = {"in_proj_qkvz", "ssm_in"};
  const Name narrow = {"in_proj_ba", "ssm_ba"};
  const std::vector<size_t> wide_parts = {shape.key_width, shape.key_width,
                                          group * shape.value_width, group * shape.value_width};
  const auto input = [&](const Name& name, size_t outputs, const Name& fused,
                         const std::vector<size_t>& parts, std::initializer_list<size_t> wanted) {
    return builder.has_tensor(module + fused + Name{".weight", ".weight"})
               ? read_fused(builder, module + fused, shape.key_heads, parts, wanted)
               : builder.linear(module + name, {outputs, decoder.width()});
  };
  return {
      .branch = branch,
      .mixed = input({"in_proj_qkv", "attn_qkv"}, channels, wide, wide_parts, {0, 1, 2}),
      .gate = input({"in_proj_z", "attn_gate"}, values, wide, wide_parts, {3}),
      .step = input({"in_proj_a", "ssm_alpha"}, shape.value_heads, narrow, {group, group}, {1}),
      .beta = input({"in_proj_b", "ssm_beta"}, shape.value_heads, narrow, {group, group}, {0}),
      .convolution = read_convolution(builder, module + Name{"conv1d", "ssm_conv1d"}, channels,
                                      taps, Bias::kNone, Activation::kSilu),
      .query_norm = unit_length_norm(builder, shape.key_width,
                                     1 / std::sqrt(static_cast<float>(shape.key_width))),
      .key_norm = unit_length_norm(builder, shape.key_width, 1),
      // Unlike the others, this norm has a plain weight.
      .output_norm = builder.norm(module + Name{"norm", "ssm_norm"}, Norm::Kind::kRms,
                                  shape.value_width, decoder.epsilon()),
      .recurrence = read_recurrence(builder, module, shape),
      .output = builder.linear(module + Name{"out_proj", "ssm_out"}, {decoder.width(), values})};
}

AttentionDesign gated_attention(ModelBuilder& builder, const Decoder& decoder,
                                double rotary_share) {
  RotaryDefaults rotary = {.share = rotary_share};
  if (!builder.settings().architecture().ends_with("next")) rotary.sections = {11, 11, 10};
  return {.rotary = read_rotary(builder, decoder.head_width(), rotary),
          .bias = builder.bias_if("attention_bias"),
          .gate_is_in_query = true,
          .head_norms = "norm"};
}

}  // namespace lockstep
