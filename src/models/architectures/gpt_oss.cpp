// gpt-oss: sliding and full attention in turn, both with sinks, and clamped experts with biases.
#include <string>
#include <vector>

#include "base/error.h"
#include "layers/experts.h"
#include "models/architectures/architectures.h"
#include "models/parts/decoder.h"
#include "models/parts/rotary_settings.h"

namespace lockstep {
namespace {

// One matrix of each expert. In safetensors it is either MXFP4, or floats as [inputs, outputs].
std::vector<const Linear*> read_expert_stack(ModelBuilder& builder, const Name& name, size_t count,
                                             MatrixShape shape) {
  const Name mxfp4 = name + Name{"_blocks", ".weight"};
  shape.order.transposed = !builder.settings().is_gguf() && !builder.has_tensor(mxfp4);
  const std::vector<float> biases =
      builder.read(name + Name{"_bias", ".bias"}, {count, shape.stored_outputs});
  std::vector<const Linear*> matrices(count);
  for (size_t index = 0; index < count; ++index) {
    matrices[index] =
        builder.stacked_linear(shape.order.transposed ? name : mxfp4, index, count, shape, biases);
    builder.model().weights->mark_as_expert(matrices[index]);
  }
  return matrices;
}

ExpertsParts read_clamped_experts(ModelBuilder& builder, Decoder& decoder, size_t index) {
  const Settings& settings = builder.settings();
  const size_t count = settings.size(
      {settings.has({"num_experts", ""}) ? "num_experts" : "num_local_experts", "expert_count"},
      kMaxExperts, 128);
  const size_t width = decoder.width();
  const size_t hidden =
      settings.size({"intermediate_size", "expert_feed_forward_length"}, kMaxWidth);
  const auto in_mlp = [&](const Name& name) {
    return Decoder::in_block(index, Name{"mlp.", "ffn_"} + name);
  };
  ExpertsParts parts = {
      .branch = {decoder.norm(
          Decoder::in_block(index, {"post_attention_layernorm", "post_attention_norm"}))},
      .router =
          builder.exact_linear(in_mlp({"router", "gate_inp"}), {count, width}, Bias::kRequired),
      .routing = {settings.size({"num_experts_per_tok", "expert_used_count"}, count, 4)}};

  // In safetensors, the gate's outputs alternate with those of `up`.
  const auto half = [&](size_t first, const std::string& gguf_name) {
    return read_expert_stack(
        builder, in_mlp({"experts.gate_up_proj", gguf_name}), count,
        settings.is_gguf()
            ? MatrixShape{hidden, width, {}, hidden}
            : MatrixShape{hidden, width, {.first = first, .alternating_rows = 1}, 2 * hidden});
  };
  const auto gates = half(0, "gate_exps");
  const auto ups = half(1, "up_exps");
  const auto downs = read_expert_stack(builder, in_mlp({"experts.down_proj", "down_exps"}), count,
                                       {width, hidden, {}, width});
  const auto limit = static_cast<float>(settings.positive({"swiglu_limit", ""}, 7));
  for (size_t i = 0; i < count; ++i)
    parts.experts.push_back({{gates[i], ups[i], Activation::kQuickGelu, limit, 1}, downs[i]});
  return parts;
}

void refuse_unusual_settings(const Settings& settings) {
  const double slope = settings.positive({"swiglu_alpha", ""}, kQuickGeluSlope);
  if (static_cast<float>(slope) != kQuickGeluSlope) {
    fail(ErrorKind::kUnsupported, "the setting 'swiglu_alpha' is {}; Lockstep supports {}", slope,
         kQuickGeluSlope);
  }
  // Where this is missing, `transformers` assumes the published models' YaRN, and llama.cpp none.
  for (const char* type : {"rope_parameters.rope_type", "rope_parameters.type",
                           "rope_scaling.rope_type", "rope_scaling.type"}) {
    if (settings.is_gguf() || settings.has({type, ""})) return;
  }
  fail(ErrorKind::kCorrupt, "the setting 'rope_parameters.rope_type' is missing");
}

}  // namespace

void build_gpt_oss(ModelBuilder& builder) {
  const Settings& settings = builder.settings();
  refuse_unusual_settings(settings);
  Decoder decoder(
      builder,
      {.epsilon = 1e-5, .context_tokens = 131072, .heads = 64, .kv_heads = 8, .head_width = 64});
  // The published models have `truncate: false`, for which GGUF has no setting.
  const AttentionDesign full = {
      .rotary = read_rotary(builder, decoder.head_width(),
                            {.theta = 150000, .yarn_truncates = !settings.is_gguf()}),
      .bias = builder.bias_if("attention_bias", true)};
  AttentionDesign sliding = full;
  sliding.window = decoder.window(128);
  const size_t period = settings.size({"", "attention.sliding_window_pattern"}, kMaxLayers, 2);

  for (size_t index = 0; index < decoder.blocks(); ++index) {
    const bool slides = settings.is_sliding_block(index).value_or((index + 1) % period != 0);
    SelfAttentionParts attention =
        decoder.attention(index, decoder.mixer_branch(index), slides ? sliding : full);
    attention.sinks = builder.vector(
        Decoder::in_block(index, {"self_attn.sinks", "attn_sinks.weight"}), decoder.heads());
    builder.add_layer<SelfAttention>(attention);
    builder.add_layer<Experts>(read_clamped_experts(builder, decoder, index));
    builder.end_block();
  }
  decoder.finish();
}

}  // namespace lockstep
