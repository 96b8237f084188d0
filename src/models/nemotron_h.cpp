// Nemotron-H without experts. A block is one branch: Mamba-2, attention without positions, or an
// MLP.
#include "base/error.h"
#include "models/architectures.h"
#include "models/decoder.h"
#include "models/recurrent_parts.h"

namespace lockstep {
namespace {

// A letter for each block: M for Mamba-2, * for attention and - for an MLP.
std::string read_pattern(const ModelBuilder& builder) {
  const Settings& settings = builder.settings();
  std::string pattern(settings.text({"hybrid_override_pattern", ""}).value_or(""));
  const bool is_listed = pattern.empty();
  for (size_t index = 0; is_listed && index < kMaxLayers; ++index) {
    const auto has = [&](const char* tensor) {
      return builder.has_tensor(Decoder::in_block(index, {"", tensor}));
    };
    if (settings.is_gguf() && has("attn_norm.weight")) {
      pattern += has("ssm_a") ? "M" : has("attn_q.weight") ? "*" : "-";
      continue;
    }
    const auto kind = settings.text({fmt::format("layers_block_type.{}", index), ""});
    if (!kind) break;
    pattern += kind == "linear_attention" || kind == "mamba"     ? "M"
               : kind == "full_attention" || kind == "attention" ? "*"
               : kind == "mlp"                                   ? "-"
               : kind == "moe"                                   ? "E"
                                                                 : "?";
  }
  if (pattern.find('E') != std::string::npos) refuse_experts();
  if (pattern.empty() || pattern.size() > kMaxLayers ||
      pattern.find_first_not_of("M*-") != std::string::npos) {
    fail(ErrorKind::kCorrupt, "expected up to {} blocks of the kinds M, * and -, found {}",
         kMaxLayers, excerpt(pattern));
  }
  return pattern;
}

MambaSettings nemotron_mamba_settings(const ModelBuilder& builder, const Decoder& decoder) {
  const Settings& settings = builder.settings();
  const size_t heads = settings.size({"mamba_num_heads", "ssm.time_step_rank"}, kMaxHeads);
  const size_t stated = settings.size({"mamba_head_dim", "ssm.inner_size"}, kMaxWidth);
  return {.heads = heads,
          .inner_width = settings.is_gguf() ? stated : heads * stated,
          .groups = settings.size({"n_groups", "ssm.group_count"}, kMaxHeads, 8),
          .state_width = settings.size({"ssm_state_size", "ssm.state_size"}, kMaxWidth),
          .taps = settings.size({"conv_kernel", "ssm.conv_kernel"}, kMaxTaps, 4),
          .projection_bias = builder.bias_if("use_bias"),
          .convolution_bias = builder.bias_if("use_conv_bias", true),
          .epsilon = decoder.epsilon()};
}

}  // namespace

void build_nemotron_h(ModelBuilder& builder) {
  const Settings& settings = builder.settings();
  const std::string pattern = read_pattern(builder);
  settings.expect({"mlp_hidden_act", ""}, {"relu2"});
  settings.expect({"mamba_hidden_act", ""}, {"silu", "swish"});
  const bool is_plural = builder.has_tensor({"backbone.embeddings.weight", ""}) ||
                         builder.has_tensor({"model.embeddings.weight", ""});
  Decoder decoder(builder, {.epsilon_name = "layer_norm_epsilon",
                            .epsilon = 1e-5,
                            .blocks = pattern.size(),
                            .head_width = settings.size({"attention_head_dim", ""}, kMaxWidth, 128),
                            .embedding = is_plural ? "embeddings" : "embedding"});
  if (pattern.size() < decoder.blocks()) {
    fail(ErrorKind::kCorrupt, "the settings give the kinds of {} blocks, but there are {}",
         pattern.size(), decoder.blocks());
  }

  for (size_t index = 0; index < decoder.blocks(); ++index) {
    const Branch branch = {decoder.norm(Decoder::in_block(index, {"norm", "attn_norm"}))};
    const Name mixer = Decoder::in_block(index, {"mixer.", ""});
    if (pattern[index] == 'M') {
      builder.add_layer<Mamba>(
          read_mamba(builder, mixer, branch, nemotron_mamba_settings(builder, decoder)));
    } else if (pattern[index] == '*') {
      builder.add_layer<SelfAttention>(decoder.attention(index, branch, {.module = "mixer"}));
    } else {
      const size_t hidden = decoder.mlp_width(index);
      const Bias bias = builder.bias_if("mlp_bias");
      const Linear* up =
          builder.linear(mixer + Name{"up_proj", "ffn_up"}, {hidden, decoder.width()}, bias);
      const Linear* down =
          builder.linear(mixer + Name{"down_proj", "ffn_down"}, {decoder.width(), hidden}, bias);
      builder.add_layer<Mlp>(MlpParts{branch, {up, nullptr, Activation::kSquaredRelu}, down});
    }
  }
  decoder.finish({"norm_f", "output_norm"});
}

}  // namespace lockstep
