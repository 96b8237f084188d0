// Nomic's BERT: rotary positions and a gated MLP. Its published settings have GPT-2's names, and
// those that `transformers` saves have BERT's.
#include "base/error.h"
#include "layers/mlp.h"
#include "layers/normalise_residual.h"
#include "models/architectures/architectures.h"
#include "models/parts/encoder_parts.h"
#include "models/parts/rotary_settings.h"

namespace lockstep {
namespace {

Name nomic_setting(const Settings& settings, const std::string& published, const Name& name) {
  return !settings.is_gguf() && settings.has({published, ""}) ? Name{published, ""} : name;
}

void refuse_other_nomic_designs(const Settings& settings) {
  settings.expect({"activation_function", ""}, {"swiglu"});
  settings.expect({"hidden_act", ""}, {"silu"});
  // Dynamic scaling starts only beyond the trained length.
  settings.expect({"rope_parameters.rope_type", ""}, {"default", "dynamic"});
  for (const char* flag :
       {"prenorm", "causal", "rotary_emb_interleaved", "parallel_block", "use_rms_norm"}) {
    if (settings.flag({flag, ""}).value_or(false))
      fail(ErrorKind::kUnsupported, "Lockstep does not run nomic_bert with {}", flag);
  }
  if (settings.number({"rotary_emb_fraction", ""}).value_or(1) != 1 ||
      settings.has({"rotary_emb_scale_base", ""}) ||
      settings.integer({"moe_every_n_layers", ""}).value_or(0) != 0) {
    fail(ErrorKind::kUnsupported,
         "Lockstep runs nomic_bert only with plain rotary positions, and without experts");
  }
}

}  // namespace

void build_nomic_bert(ModelBuilder& builder) {
  const Settings& settings = builder.settings();
  refuse_other_nomic_designs(settings);
  const auto size = [&](const std::string& published, const Name& name, size_t limit,
                        std::optional<size_t> fallback = std::nullopt) {
    return settings.size(nomic_setting(settings, published, name), limit, fallback);
  };
  const auto positive = [&](const std::string& published, const Name& name, double fallback) {
    return settings.positive(nomic_setting(settings, published, name), fallback);
  };
  Model& model = builder.model();
  const size_t width = model.width = size("n_embd", {"hidden_size", "embedding_length"}, kMaxWidth);
  model.blocks = size("n_layer", {"num_hidden_layers", "block_count"}, kMaxLayers);
  model.context_tokens =
      size("max_trained_positions", {"max_position_embeddings", "context_length"},
           kMaxContextTokens, 2048);
  const size_t heads = size("n_head", {"num_attention_heads", "attention.head_count"}, kMaxHeads);
  const size_t hidden = size("n_inner", {"intermediate_size", "feed_forward_length"}, kMaxWidth);
  const double epsilon =
      positive("layer_norm_epsilon", {"layer_norm_eps", "attention.layer_norm_epsilon"}, 1e-12);
  const double theta =
      positive("rotary_emb_base", {"rope_parameters.rope_theta", "rope.freq_base"}, 1000);
  const RotaryColumns rotary =
      builder.add_rotary(plain_rotary(builder.head_width_for(heads), std::max(theta, 1.0)));
  const auto norm = [&](const Name& name) {
    return read_layer_norm(builder, name, width, epsilon);
  };

  builder.add_embedding_and_head({"embeddings.word_embeddings", "token_embd"},
                                 {"", "nomic_bert.", "bert."}, true);
  read_token_types(builder);
  model.embedding_norm = norm({"emb_ln", "token_embd_norm"});
  for (const char* part : {"pooler.", "cls.predictions.", "rotary_emb.inv_freq"})
    builder.ignore(part);

  const Branch branch = {{Norm::Kind::kNone}};
  for (size_t index = 0; index < model.blocks; ++index) {
    const Name block = block_name("encoder.layers", index);
    SelfAttentionParts attention =
        read_encoder_attention(builder,
                               {.fused = block + Name{"attn.Wqkv", "attn_qkv"},
                                .query = block + Name{"attn.Wqkv", "attn_qkv"},
                                .output = block + Name{"attn.out_proj", "attn_output"}},
                               heads, branch);
    attention.rotary = rotary;
    builder.add_layer<SelfAttention>(attention);
    builder.add_layer<NormaliseResidual>(norm(block + Name{"norm1", "attn_output_norm"}));
    const auto linear = [&](const Name& name, const MatrixShape& shape) {
      return builder.linear(block + name, shape, Bias::kIfPresent);
    };
    builder.add_layer<Mlp>(MlpParts{branch,
                                    {linear({"mlp.fc12", "ffn_gate"}, {hidden, width}),
                                     linear({"mlp.fc11", "ffn_up"}, {hidden, width})},
                                    linear({"mlp.fc2", "ffn_down"}, {width, hidden})});
    builder.add_layer<NormaliseResidual>(norm(block + Name{"norm2", "layer_output_norm"}));
    builder.end_block();
  }
  model.final_norm = {Norm::Kind::kNone};
}

}  // namespace lockstep
