#include "models/dense_decoder.h"

#include <cmath>

#include "base/error.h"
#include "layers/mlp.h"
#include "layers/self_attention.h"
#include "models/rotary_settings.h"

namespace lockstep {

void build_dense_decoder(ModelBuilder& builder, const DenseDecoder& design) {
  const Settings& settings = builder.settings();
  Model& model = builder.model();
  const size_t width = model.width = settings.size({"hidden_size", "embedding_length"}, kMaxWidth);
  model.blocks = settings.size({"num_hidden_layers", "block_count"}, kMaxLayers);
  model.context_tokens =
      settings.size({"max_position_embeddings", "context_length"}, kMaxContextTokens);
  const size_t hidden = settings.size({"intermediate_size", "feed_forward_length"}, kMaxWidth);
  const size_t heads = settings.size({"num_attention_heads", "attention.head_count"}, kMaxHeads);
  const size_t kv_heads =
      settings.size({"num_key_value_heads", "attention.head_count_kv"}, kMaxHeads, heads);
  const size_t head_width = settings.size({"head_dim", "attention.key_length"}, kMaxWidth,
                                          design.default_head_width.value_or(width / heads));
  const double epsilon =
      settings.positive({"rms_norm_eps", "attention.layer_norm_rms_epsilon"}, 1e-6);
  settings.expect({"hidden_act", ""}, {"silu", "swish"});
  if (heads % kv_heads != 0 || head_width == 0 || head_width % 2 != 0) {
    fail(ErrorKind::kCorrupt,
         "expected heads of even width in equal groups, found {} query and {} KV heads of {}",
         heads, kv_heads, head_width);
  }

  builder.add_embedding_and_head({"embed_tokens", "token_embd"}, {"model.", ""}, false);
  read_rotary(builder, head_width);
  builder.ignore("rotary_emb.inv_freq");
  const auto rms_norm = [&](const Name& name, size_t values) {
    return builder.norm(name, Norm::Kind::kRms, values, epsilon);
  };
  const RowOrder rotary_order = {.paired_head_width = design.pairs_are_adjacent ? head_width : 0};
  const size_t queries = heads * head_width;
  const size_t keys = kv_heads * head_width;

  for (size_t index = 0; index < model.blocks; ++index) {
    const Name block = block_name("layers", index);
    const auto linear = [&](const Name& name, const MatrixShape& shape, Bias bias) {
      return builder.linear(block + name, shape, bias);
    };
    SelfAttentionParts attention = {
        .norm = rms_norm(block + Name{"input_layernorm", "attn_norm"}, width),
        .query = linear({"self_attn.q_proj", "attn_q"}, {queries, width, rotary_order},
                        design.input_bias),
        .key =
            linear({"self_attn.k_proj", "attn_k"}, {keys, width, rotary_order}, design.input_bias),
        .value = linear({"self_attn.v_proj", "attn_v"}, {keys, width}, design.input_bias),
        .output = linear({"self_attn.o_proj", "attn_output"}, {width, queries}, design.output_bias),
        .scale = 1.0f / std::sqrt(static_cast<float>(head_width)),
        .placement = builder.place_kv(kv_heads, head_width)};
    if (design.norms_heads) {
      attention.query_norm = rms_norm(block + Name{"self_attn.q_norm", "attn_q_norm"}, head_width);
      attention.key_norm = rms_norm(block + Name{"self_attn.k_norm", "attn_k_norm"}, head_width);
    }
    builder.add_layer<SelfAttention>(attention);
    builder.add_layer<Mlp>(
        rms_norm(block + Name{"post_attention_layernorm", "ffn_norm"}, width),
        FeedForward{.gate = linear({"mlp.gate_proj", "ffn_gate"}, {hidden, width}, design.mlp_bias),
                    .up = linear({"mlp.up_proj", "ffn_up"}, {hidden, width}, design.mlp_bias),
                    .down = linear({"mlp.down_proj", "ffn_down"}, {width, hidden}, design.mlp_bias),
                    .activation = Activation::kSilu});
  }
  model.final_norm = rms_norm({"norm", "output_norm"}, width);
}

void refuse_sliding_window(ModelBuilder& builder) {
  const size_t context = builder.model().context_tokens;
  const size_t window = builder.settings().size({"sliding_window", ""}, SIZE_MAX, context);
  if (window >= context) return;
  fail(ErrorKind::kUnsupported,
       "the model attends within a sliding window of {} tokens, which Lockstep does not support",
       window);
}

}  // namespace lockstep
