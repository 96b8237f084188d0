// Qwen3.5: Gated DeltaNet in most blocks, and gated attention in the rest.
#include <cmath>

#include "base/error.h"
#include "layers/delta_net.h"
#include "layers/feature_input.h"
#include "models/architectures.h"
#include "models/decoder.h"
#include "models/recurrent_parts.h"
#include "models/rotary_settings.h"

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
          .key_heads_cycle = settings.is_gguf()};
}

// factor * x / sqrt(sum of squares + 1e-6), as an RMS norm.
Norm unit_length_norm(ModelBuilder& builder, size_t width, float factor) {
  const auto count = static_cast<float>(width);
  return {Norm::Kind::kRms, 1e-6f / count,
          builder.keep(std::vector(width, factor / std::sqrt(count)))};
}

DeltaNetParts read_delta_net(ModelBuilder& builder, Decoder& decoder, size_t index) {
  const Recurrence shape = read_shape(builder.settings());
  const size_t taps =
      builder.settings().size({"linear_conv_kernel_dim", "ssm.conv_kernel"}, kMaxTaps, 4);
  const size_t values = shape.value_heads * shape.value_width;
  const size_t channels = 2 * shape.key_heads * shape.key_width + values;
  const Name module = Decoder::in_block(index, {"linear_attn.", ""});
  const auto input = [&](const Name& name, size_t outputs) {
    return builder.linear(module + name, {outputs, decoder.width()});
  };
  return {
      .branch = decoder.mixer_branch(index),
      .mixed = input({"in_proj_qkv", "attn_qkv"}, channels),
      .gate = input({"in_proj_z", "attn_gate"}, values),
      .step = input({"in_proj_a", "ssm_alpha"}, shape.value_heads),
      .beta = input({"in_proj_b", "ssm_beta"}, shape.value_heads),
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

// For text, the three axes of its rotary positions are all the position in the sequence.
AttentionDesign gated_attention(ModelBuilder& builder, const Decoder& decoder) {
  const Bias bias = builder.bias_if("attention_bias");
  return {.rotary = read_rotary(builder, decoder.head_width(), {.share = 0.25}),
          .input_bias = bias,
          .output_bias = bias,
          .gate_is_in_query = true,
          .head_norms = "norm"};
}

void add_qwen3_5_mlp(ModelBuilder& builder, Decoder& decoder, size_t index) {
  const Name norm = Decoder::in_block(index, {"post_attention_layernorm", "post_attention_norm"});
  builder.add_layer<Mlp>(decoder.mlp(index, {decoder.norm(norm)}));
}

}  // namespace

void build_qwen3_5(ModelBuilder& builder) {
  const Settings& settings = builder.settings();
  Decoder decoder(builder, {.head_width = 256, .norms_add_one = true});
  const AttentionDesign attention = gated_attention(builder, decoder);
  const size_t interval = settings.size({"full_attention_interval", ""}, kMaxLayers, 4);

  for (size_t index = 0; index < decoder.blocks(); ++index) {
    const auto kind =
        settings.kind_of_block("layer_types", index, {"linear_attention", "full_attention"});
    const bool is_recurrent = settings.is_gguf()
                                  ? builder.has_tensor(Decoder::in_block(index, {"", "ssm_a"}))
                              : kind ? *kind == "linear_attention"
                                     : (index + 1) % interval != 0;
    if (is_recurrent) {
      builder.add_layer<DeltaNet>(read_delta_net(builder, decoder, index));
    } else {
      builder.add_layer<SelfAttention>(
          decoder.attention(index, decoder.mixer_branch(index), attention));
    }
    add_qwen3_5_mlp(builder, decoder, index);
  }
  decoder.finish();
}

// In GGUF the head is the block after the last.
void build_qwen3_5_mtp(ModelBuilder& builder, const Model& target) {
  Decoder decoder(builder,
                  {.head_width = 256, .norms_add_one = true, .target = &target, .prefix = "mtp."});
  const size_t index = builder.settings().is_gguf() ? decoder.blocks() : 0;
  const auto name = [&](const std::string& in_safetensors, const std::string& in_gguf) {
    return Name{in_safetensors, block_name("", index).gguf + "nextn." + in_gguf};
  };
  builder.add_layer<JoinFeatures>(JoinFeaturesParts{
      .embedding_norm = decoder.norm(name("pre_fc_norm_embedding", "enorm")),
      .feature_norm = decoder.norm(name("pre_fc_norm_hidden", "hnorm")),
      .projection = builder.linear(name("fc", "eh_proj"), {decoder.width(), 2 * decoder.width()})});
  builder.add_layer<SelfAttention>(
      decoder.attention(index, decoder.mixer_branch(index), gated_attention(builder, decoder)));
  add_qwen3_5_mlp(builder, decoder, index);
  decoder.finish(name("norm", "shared_head_norm"));
  builder.model().blocks = 1;
  builder.model().feature_width = decoder.width();
}

}  // namespace lockstep
