// ModernBERT: rotary positions, two local layers to one global, and a gated MLP.
#include "layers/mlp.h"
#include "models/architectures/architectures.h"
#include "models/parts/encoder_parts.h"
#include "models/parts/rotary_settings.h"

namespace lockstep {
namespace {

RotaryColumns read_modernbert_rotary(ModelBuilder& builder, size_t head_width,
                                     const std::string& kind, const Name& older, double fallback) {
  const Settings& settings = builder.settings();
  const std::string group = "rope_parameters." + kind + ".";
  for (const std::string& name : {group + "rope_type", std::string("rope_scaling.rope_type")})
    settings.expect({name, "rope.scaling.type"}, {"default", "none"});
  const double theta =
      settings.positive({group + "rope_theta", ""}, settings.positive(older, fallback));
  return builder.add_rotary(plain_rotary(head_width, std::max(theta, 1.0)));
}

// GGUF does not record the pooling. llama.cpp takes the mean, as gte-reranker-modernbert does.
void read_modernbert_classifier(ModelBuilder& builder, double epsilon) {
  const Settings& settings = builder.settings();
  const size_t width = builder.model().width;
  const Name pooling = {"classifier_pooling", ""};
  settings.expect(pooling, {"cls", "mean"});
  Readout& readout = *builder.model().readout;
  readout.poolings = {settings.is_gguf() || settings.text(pooling) == "mean" ? Pooling::kMean
                                                                             : Pooling::kFirst};
  builder.set_prefix("");
  readout.steps = {{builder.exact_linear({"head.dense", "cls"}, {width, width}, Bias::kIfPresent),
                    activation_named(settings.text({"classifier_activation", ""}).value_or("gelu")),
                    read_layer_norm(builder, {"head.norm", "cls.norm"}, width, epsilon)}};
  add_score_layer(builder, {"classifier", "cls.output"});
}

}  // namespace

void build_modernbert(ModelBuilder& builder) {
  const Settings& settings = builder.settings();
  Model& model = builder.model();
  const size_t width = model.width = settings.size({"hidden_size", "embedding_length"}, kMaxWidth);
  model.blocks = settings.size({"num_hidden_layers", "block_count"}, kMaxLayers);
  model.context_tokens =
      settings.size({"max_position_embeddings", "context_length"}, kMaxContextTokens, 8192);
  const size_t heads = settings.size({"num_attention_heads", "attention.head_count"}, kMaxHeads);
  const size_t hidden = settings.size({"intermediate_size", "feed_forward_length"}, kMaxWidth);
  const Activation activation =
      activation_named(settings.text({"hidden_activation", "hidden_activation"}).value_or("gelu"));
  // The converter writes it under the name for an RMS norm, or under both.
  const double epsilon =
      settings.positive({"norm_eps", "attention.layer_norm_rms_epsilon"},
                        settings.positive({"", "attention.layer_norm_epsilon"}, 1e-5));
  const auto norm = [&](const Name& name) {
    return read_layer_norm(builder, name, width, epsilon);
  };

  const size_t head_width = builder.head_width_for(heads);
  const RotaryColumns global = read_modernbert_rotary(
      builder, head_width, "full_attention", {"global_rope_theta", "rope.freq_base"}, 160000);
  const RotaryColumns local = read_modernbert_rotary(
      builder, head_width, "sliding_attention", {"local_rope_theta", "rope.freq_base_swa"}, 10000);
  const size_t reach =
      settings.size({"local_attention", "attention.sliding_window"}, INT32_MAX, 128) / 2;
  const size_t period = settings.size(
      {"global_attn_every_n_layers", "attention.sliding_window_pattern"}, kMaxLayers, 3);

  builder.add_embedding_and_head({"embeddings.tok_embeddings", "token_embd"}, {"", "model."}, true);
  model.embedding_norm = norm({"embeddings.norm", "token_embd_norm"});
  for (size_t index = 0; index < model.blocks; ++index) {
    const Name block = block_name("layers", index);
    const bool is_local = settings.is_sliding_block(index).value_or(index % period != 0);
    SelfAttentionParts attention = read_encoder_attention(
        builder,
        {.fused = block + Name{"attn.Wqkv", "attn_qkv"},
         .query = block + Name{"attn.Wqkv", "attn_qkv"},
         .output = block + Name{"attn.Wo", "attn_output"}},
        heads,
        {index == 0 ? Norm{Norm::Kind::kNone} : norm(block + Name{"attn_norm", "attn_norm"})});
    attention.rotary = is_local ? local : global;
    attention.window = is_local ? reach + 1 : 0;
    builder.add_layer<SelfAttention>(attention);
    const auto half = [&](size_t first) {
      return builder.linear(block + Name{"mlp.Wi", "ffn_up"},
                            {hidden, width, {.first = first}, 2 * hidden}, Bias::kIfPresent);
    };
    builder.add_layer<Mlp>(MlpParts{
        {norm(block + Name{"mlp_norm", "ffn_norm"})},
        {half(0), half(hidden), activation},
        builder.linear(block + Name{"mlp.Wo", "ffn_down"}, {width, hidden}, Bias::kIfPresent)});
    builder.end_block();
  }
  model.final_norm = norm({"final_norm", "output_norm"});
  if (builder.recipe()->head == EncoderRecipe::Head::kClassifier)
    return read_modernbert_classifier(builder, epsilon);
  for (const char* part : {"head.", "decoder."}) builder.ignore(part);
}

}  // namespace lockstep
