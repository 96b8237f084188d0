#include "models/parts/dense_decoder.h"

#include "models/parts/expert_parts.h"

namespace lockstep {

bool has_window(const Settings& settings, Windows windows, size_t index) {
  if (windows != Windows::kAsInQwen) return windows == Windows::kAll;
  if (!settings.flag({"use_sliding_window", ""}).value_or(false)) return false;
  if (const std::optional<bool> listed = settings.is_sliding_block(index)) return *listed;
  return static_cast<int64_t>(index) >= settings.integer({"max_window_layers", ""}).value_or(28);
}

void build_dense_decoder(ModelBuilder& builder, DenseDecoder design) {
  Decoder decoder(builder, design.family);
  design.attention.rotary = read_rotary(builder, decoder.head_width(), design.rotary);
  for (size_t index = 0; index < decoder.blocks(); ++index) {
    design.attention.window =
        has_window(builder.settings(), design.windows, index) ? decoder.window() : 0;
    builder.add_layer<SelfAttention>(
        decoder.attention(index, decoder.mixer_branch(index), design.attention));
    const Branch branch = decoder.mlp_branch(index);
    builder.model().layers.push_back(
        design.may_have_experts
            ? read_qwen_feed_forward(builder, decoder, index, branch)
            : std::make_unique<Mlp>(decoder.mlp(index, branch, design.mlp_bias)));
    builder.end_block();
  }
  decoder.finish();
}

}  // namespace lockstep
