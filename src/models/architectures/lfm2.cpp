// LFM2: gated short convolutions and attention, with or without experts.
#include <algorithm>

#include "models/architectures/architectures.h"
#include "models/parts/decoder.h"
#include "models/parts/expert_parts.h"
#include "models/parts/recurrent_parts.h"
#include "models/parts/rotary_settings.h"

namespace lockstep {
namespace {

// config.json states a width that is then adjusted; GGUF states the result.
size_t mlp_width(const Settings& settings, const Decoder& decoder) {
  const Name older = {"block_ff_dim", ""};
  const size_t stated =
      settings.has(older) ? settings.size(older, kMaxWidth) : decoder.mlp_width(0);
  if (settings.is_gguf() || !settings.flag({"block_auto_adjust_ff_dim", ""}).value_or(true))
    return stated;
  const size_t two_thirds = 2 * stated / 3;
  const double scaled =
      settings.positive({"block_ffn_dim_multiplier", ""}, 1) * static_cast<double>(two_thirds);
  return round_up(static_cast<size_t>(std::clamp<double>(scaled, 1, kMaxWidth)),
                  settings.size({"block_multiple_of", ""}, kMaxWidth, 256));
}

// `transformers` adds 1e-6 to the sum that it divides the chosen scores by. They are the best of
// the sigmoids, so leaving that out changes a weight by about a millionth.
ExpertsParts read_lfm2_experts(ModelBuilder& builder, const Name& module, const Branch& branch) {
  const Settings& settings = builder.settings();
  ExpertsParts parts = read_experts(
      builder, branch,
      {.module = module, .hidden = expert_width(settings), .has_numbered_names = true});
  Routing& routing = parts.routing;
  routing.by_sigmoid = true;
  routing.normalises = settings.flag({"norm_topk_prob", "expert_weights_norm"}).value_or(true);
  routing.scale =
      static_cast<float>(settings.positive({"routed_scaling_factor", "expert_weights_scale"}, 1));
  const Name bias = module + Name{"expert_bias", "exp_probs_b.bias"};
  if (settings.flag({"use_expert_bias", ""})
          .value_or(!settings.is_gguf() || builder.has_tensor(bias)))
    routing.bias = read_router_bias(builder, bias, parts.experts.size());
  return parts;
}

void build_lfm2_blocks(ModelBuilder& builder, bool has_experts) {
  const Settings& settings = builder.settings();
  Decoder decoder(builder, {.epsilon_name = "norm_eps", .epsilon = 1e-5, .is_tied = true});
  const size_t hidden = has_experts ? decoder.mlp_width(0) : mlp_width(settings, decoder);
  const int64_t dense_blocks = settings.integer({"num_dense_layers", "leading_dense_block_count"})
                                   .value_or(settings.is_gguf() ? 0 : 2);
  const AttentionDesign attention = {
      .rotary = read_rotary(builder, decoder.head_width(), {.theta = 1e6}),
      .head_norms = "layernorm",
      .output = "out_proj"};

  for (size_t index = 0; index < decoder.blocks(); ++index) {
    const auto name = [&](const Name& part) { return Decoder::in_block(index, part); };
    const Branch branch = {decoder.norm(name({"operator_norm", "attn_norm"}))};
    const auto kind = settings.kind_of_block(index, {"conv", "full_attention"});
    if (kind ? *kind == "conv"
             : builder.has_tensor(name({"conv.conv.weight", "shortconv.conv.weight"}))) {
      builder.add_layer<ShortConvolution>(
          read_short_convolution(builder, name({"conv.", "shortconv."}), branch, 3));
    } else {
      builder.add_layer<SelfAttention>(decoder.attention(index, branch, attention));
    }
    const Name module = name({"feed_forward.", ""});
    const Branch mlp_branch = {decoder.norm(name({"ffn_norm", "ffn_norm"}))};
    if (has_experts && static_cast<int64_t>(index) >= dense_blocks) {
      builder.add_layer<Experts>(read_lfm2_experts(builder, module, mlp_branch));
    } else {
      const Expert mlp = read_numbered_feed_forward(builder, module, {hidden, decoder.width()});
      builder.add_layer<Mlp>(MlpParts{mlp_branch, mlp.hidden, mlp.down});
    }
    builder.end_block();
  }
  decoder.finish({"embedding_norm", "token_embd_norm"});
}

}  // namespace

void build_lfm2(ModelBuilder& builder) { build_lfm2_blocks(builder, false); }

void build_lfm2_moe(ModelBuilder& builder) { build_lfm2_blocks(builder, true); }

void build_lfm2_vl(ModelBuilder& builder) {
  const Name text_type = {"model_type", ""};
  builder.settings().expect(text_type, {"lfm2", "lfm2_moe"});
  build_lfm2_blocks(builder, builder.settings().text(text_type) == "lfm2_moe");
}

}  // namespace lockstep
