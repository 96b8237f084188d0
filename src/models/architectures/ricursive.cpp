// Ricursive: four sliding layers with rotary positions to one full layer without, gated attention,
// values that mix in the token's embedding, and a clamped MLP.
#include "models/architectures/architectures.h"
#include "models/parts/decoder.h"
#include "models/parts/rotary_settings.h"
#include "numerics/maths.h"

namespace lockstep {

void build_ricursive(ModelBuilder& builder) {
  const Settings& settings = builder.settings();
  Decoder decoder(builder, {.context_tokens = 2048, .kv_heads = 8, .head_width = 128});
  Model& model = builder.model();
  model.embedding_scale = static_cast<float>(settings.positive({"embed_scale", ""}, 1));
  model.keeps_embeddings = settings.flag({"use_valres", ""}).value_or(false);
  const bool is_gated = settings.flag({"use_gated_attention", ""}).value_or(true);
  const Name clamp = {"ffn_clamp_threshold", ""};
  const double limit = settings.number(clamp).value_or(0) == 0 ? 0 : settings.positive(clamp);
  const AttentionDesign full = {.head_norms = "norm"};
  const AttentionDesign sliding = {.rotary = read_rotary(builder, decoder.head_width()),
                                   .window = decoder.window(1024),
                                   .head_norms = "norm"};

  for (size_t index = 0; index < decoder.blocks(); ++index) {
    const bool slides = settings.is_sliding_block(index).value_or((index + 1) % 5 != 0);
    SelfAttentionParts attention =
        decoder.attention(index, decoder.enclosed_mixer_branch(index), slides ? sliding : full);
    if (is_gated) {
      attention.gate = builder.linear(Decoder::in_block(index, {"self_attn.g_proj", ""}),
                                      {attention.query->matrix.outputs, model.width});
    }
    if (model.keeps_embeddings) {
      const Name lambda = Decoder::in_block(index, {"self_attn.value_res_lambda", ""});
      attention.input_share = maths::sigmoid(builder.read(lambda, {1})[0]);
    }
    builder.add_layer<SelfAttention>(attention);
    MlpParts mlp = decoder.mlp(index, decoder.enclosed_mlp_branch(index));
    mlp.hidden.limit = static_cast<float>(limit);
    builder.add_layer<Mlp>(mlp);
    builder.end_block();
  }
  decoder.finish();
}

}  // namespace lockstep
