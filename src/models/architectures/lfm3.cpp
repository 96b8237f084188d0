// LFM3: gated short convolutions between sliding and full attention, with a gate for each head, and
// a norm on each side of every branch.
#include "models/architectures/architectures.h"
#include "models/parts/decoder.h"
#include "models/parts/recurrent_parts.h"
#include "models/parts/rotary_settings.h"

namespace lockstep {
namespace {

// The published settings give a partial factor with the type `default`. The code published with
// them reads that as `proportional`, while `transformers` 5.27 drops the factor.
AttentionDesign lfm3_attention(ModelBuilder& builder, const Decoder& decoder, bool slides) {
  RotaryDefaults defaults = {
      .theta = slides ? 1e4 : 1e6,
      .group = slides ? "rope_parameters.sliding_attention." : "rope_parameters.full_attention.",
      .is_proportional = true};
  if (!slides && !builder.settings().has({defaults.group + "rope_type", ""})) defaults.share = 0.5;
  return {.rotary = read_rotary(builder, decoder.head_width(), defaults),
          .window = slides ? decoder.window(256) : 0,
          .bias = builder.bias_if("attention_bias"),
          .head_norms = "norm"};
}

std::string_view lfm3_block_kind(const Settings& settings, size_t index) {
  const std::string_view usual = index % 4 == 2                ? "full_attention"
                                 : index % 4 == 0 && index > 0 ? "sliding_attention"
                                                               : "conv";
  return settings.kind_of_block(index, {"conv", "full_attention", "sliding_attention"})
      .value_or(usual);
}

// Published checkpoints call it gate_proj, and `transformers` g_proj.
const Linear* read_head_gate(ModelBuilder& builder, const Decoder& decoder, size_t index) {
  const Name module = Decoder::in_block(index, {"self_attn.", ""});
  const bool is_short = builder.has_tensor(module + Name{"g_proj.weight", ""});
  return builder.linear(module + Name{is_short ? "g_proj" : "gate_proj", ""},
                        {decoder.heads(), decoder.width()});
}

}  // namespace

void build_lfm3(ModelBuilder& builder) {
  const Settings& settings = builder.settings();
  settings.expect({"model_type", ""}, {"lfm3"});
  Decoder decoder(builder, {.epsilon_name = "norm_eps",
                            .epsilon = settings.positive({"rms_norm_eps", ""}, 1e-5),
                            .kv_heads = 4,
                            .head_width = 128,
                            .is_tied = true});
  const AttentionDesign full = lfm3_attention(builder, decoder, false);
  const AttentionDesign sliding = lfm3_attention(builder, decoder, true);
  const bool is_enclosed = settings.flag({"use_sandwich_norm", ""}).value_or(true);
  const bool is_gated = settings.flag({"use_attention_gate", ""}).value_or(true);

  for (size_t index = 0; index < decoder.blocks(); ++index) {
    const auto name = [&](const std::string& part) { return Decoder::in_block(index, {part, ""}); };
    const auto branch = [&](const std::string& norm) {
      Branch made = {decoder.norm(name(norm))};
      if (is_enclosed) made.post_norm = decoder.norm(name("post_" + norm));
      return made;
    };
    const std::string_view kind = lfm3_block_kind(settings, index);
    if (kind == "conv") {
      builder.add_layer<ShortConvolution>(
          read_short_convolution(builder, name("conv."), branch("operator_norm"), 7));
    } else {
      SelfAttentionParts attention = decoder.attention(index, branch("operator_norm"),
                                                       kind == "full_attention" ? full : sliding);
      if (is_gated) attention.gate = read_head_gate(builder, decoder, index);
      builder.add_layer<SelfAttention>(attention);
    }
    const Expert mlp = read_numbered_feed_forward(builder, name("feed_forward."),
                                                  {decoder.mlp_width(index), decoder.width()});
    builder.add_layer<Mlp>(MlpParts{branch("ffn_norm"), mlp.hidden, mlp.down});
    builder.end_block();
  }
  decoder.finish({"embedding_norm", ""});
}

}  // namespace lockstep
