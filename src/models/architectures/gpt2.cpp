// GPT-2: learned positions, layer norms, a plain GELU MLP, and biases throughout.
#include <cmath>

#include "layers/mlp.h"
#include "layers/self_attention.h"
#include "models/architectures/architectures.h"

namespace lockstep {

void build_gpt2(ModelBuilder& builder) {
  const Settings& settings = builder.settings();
  Model& model = builder.model();
  const size_t width = model.width = settings.size({"n_embd", "embedding_length"}, kMaxWidth);
  model.blocks = settings.size({"n_layer", "block_count"}, kMaxLayers);
  model.context_tokens = settings.size({"n_positions", "context_length"}, kMaxContextTokens);
  const size_t hidden = settings.size({"n_inner", "feed_forward_length"}, kMaxWidth, 4 * width);
  const size_t heads = settings.size({"n_head", "attention.head_count"}, kMaxHeads);
  const double epsilon =
      settings.positive({"layer_norm_epsilon", "attention.layer_norm_epsilon"}, 1e-5);
  const bool scales_by_width = settings.flag({"scale_attn_weights", ""}).value_or(true);
  const bool scales_by_depth =
      settings.flag({"scale_attn_by_inverse_layer_idx", ""}).value_or(false);
  settings.expect({"activation_function", ""}, {"gelu_new", "gelu_pytorch_tanh", "gelu_fast"});
  const size_t head_width = builder.head_width_for(heads);

  builder.add_embedding_and_head({"wte", "token_embd"}, {"transformer.", ""}, true);
  model.position_embedding =
      builder.table({"wpe.weight", "position_embd.weight"}, {model.context_tokens, width});
  builder.ignore(".attn.bias");  // stored causal masks
  builder.ignore(".attn.masked_bias");
  const auto layer_norm = [&](const Name& name) {
    return builder.norm(name, Norm::Kind::kLayer, width, epsilon);
  };

  for (size_t index = 0; index < model.blocks; ++index) {
    const Name block = block_name("h", index);
    const auto linear = [&](const Name& name, MatrixShape shape) {
      shape.order.transposed = !settings.is_gguf();
      return builder.linear(block + name, shape, Bias::kRequired);
    };
    const auto third = [&](size_t part) {
      return linear({"attn.c_attn", "attn_qkv"},
                    {width, width, {.first = part * width}, 3 * width});
    };
    float scale = scales_by_width ? 1.0f / std::sqrt(static_cast<float>(head_width)) : 1.0f;
    if (scales_by_depth) scale /= static_cast<float>(index + 1);

    builder.add_layer<SelfAttention>(
        SelfAttentionParts{.branch = {layer_norm(block + Name{"ln_1", "attn_norm"})},
                           .query = third(0),
                           .key = third(1),
                           .value = third(2),
                           .output = linear({"attn.c_proj", "attn_output"}, {width, width}),
                           .scale = scale,
                           .placement = builder.place_kv(heads, head_width)});
    builder.add_layer<Mlp>(MlpParts{
        .branch = {layer_norm(block + Name{"ln_2", "ffn_norm"})},
        .hidden = {linear({"mlp.c_fc", "ffn_up"}, {hidden, width}), nullptr, Activation::kGelu},
        .down = linear({"mlp.c_proj", "ffn_down"}, {width, hidden})});
    builder.end_block();
  }
  model.final_norm = layer_norm({"ln_f", "output_norm"});
}

}  // namespace lockstep
