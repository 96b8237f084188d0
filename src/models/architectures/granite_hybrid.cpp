// Granite 4.0: Mamba-2 and attention, with four scalar multipliers, and perhaps experts.
#include "models/architectures/architectures.h"
#include "models/parts/decoder.h"
#include "models/parts/granite_parts.h"
#include "models/parts/recurrent_parts.h"

namespace lockstep {
namespace {

MambaSettings granite_mamba_settings(const ModelBuilder& builder, const Decoder& decoder) {
  const Settings& settings = builder.settings();
  const size_t inner = settings.size({"mamba_expand", "ssm.inner_size"}, kMaxWidth, 2);
  return {.heads = settings.size({"mamba_n_heads", "ssm.time_step_rank"}, kMaxHeads),
          .inner_width = settings.is_gguf() ? inner : inner * decoder.width(),
          .groups = settings.size({"mamba_n_groups", "ssm.group_count"}, kMaxHeads, 1),
          .state_width = settings.size({"mamba_d_state", "ssm.state_size"}, kMaxWidth),
          .taps = settings.size({"mamba_d_conv", "ssm.conv_kernel"}, kMaxTaps, 4),
          .projection_bias = builder.bias_if("mamba_proj_bias"),
          .convolution_bias = builder.bias_if("mamba_conv_bias", true),
          .epsilon = decoder.epsilon()};
}

}  // namespace

void build_granite_hybrid(ModelBuilder& builder) {
  const Settings& settings = builder.settings();
  Decoder decoder(builder, {});
  scale_granite_ends(builder);
  const AttentionDesign attention =
      granite_attention(builder, decoder, settings.text({"position_embedding_type", ""}) == "rope");

  for (size_t index = 0; index < decoder.blocks(); ++index) {
    const Branch branch = granite_branch(settings, decoder.mixer_branch(index));
    const Name mamba = Decoder::in_block(index, {"mamba.", ""});
    const auto kind =
        settings.kind_of_block(index, {"linear_attention", "full_attention", "mamba", "attention"});
    if (kind ? *kind == "linear_attention" || *kind == "mamba"
             : builder.has_tensor(mamba + Name{"A_log", "ssm_a"})) {
      builder.add_layer<Mamba>(
          read_mamba(builder, mamba, branch, granite_mamba_settings(builder, decoder)));
    } else {
      add_granite_attention(builder, decoder, index, branch, attention);
    }
    add_granite_feed_forward(builder, decoder, index,
                             granite_branch(settings, decoder.mlp_branch(index)));
    builder.end_block();
  }
  decoder.finish();
}

}  // namespace lockstep
