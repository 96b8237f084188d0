#include "models/parts/decoder.h"

#include <cmath>

#include "base/error.h"

namespace lockstep {

Expert read_feed_forward(ModelBuilder& builder, const Name& module, const std::string& suffix,
                         const MatrixShape& shape, bool is_gated, Bias bias) {
  const auto matrix = [&](const std::string& name, const MatrixShape& own) {
    return builder.linear(module + Name{name + "_proj", "ffn_" + name + suffix}, own, bias);
  };
  return {is_gated ? HiddenLayer{matrix("gate", shape), matrix("up", shape)}
                   : HiddenLayer{matrix("up", shape), nullptr, Activation::kSquaredRelu},
          matrix("down", {shape.inputs, shape.outputs})};
}

Expert read_numbered_feed_forward(ModelBuilder& builder, const Name& module,
                                  const MatrixShape& shape) {
  return {{builder.linear(module + Name{"w1", "ffn_gate"}, shape),
           builder.linear(module + Name{"w3", "ffn_up"}, shape)},
          builder.linear(module + Name{"w2", "ffn_down"}, {shape.inputs, shape.outputs})};
}

bool attends_both_ways(const Settings& settings) {
  if (settings.is_gguf())
    return !settings.flag({"", "attention.causal"})
                .value_or(settings.architecture() != "gemma-embedding");
  return settings.flag({"use_bidirectional_attention", ""}).value_or(false) ||
         !settings.flag({"is_causal", ""}).value_or(true);
}

Decoder::Decoder(ModelBuilder& builder, DecoderFamily family)
    : builder_(builder), family_(std::move(family)) {
  const Settings& settings = builder.settings();
  Model& model = builder.model();
  model.width = settings.size({"hidden_size", "embedding_length"}, kMaxWidth);
  model.blocks = settings.size({"num_hidden_layers", "block_count"}, kMaxLayers, family_.blocks);
  model.context_tokens = settings.size({"max_position_embeddings", "context_length"},
                                       kMaxContextTokens, family_.context_tokens);
  heads_ = settings.size({"num_attention_heads", "attention.head_count"}, kMaxHeads, family_.heads);
  head_width_ = settings.size({"head_dim", "attention.key_length"}, kMaxWidth,
                              family_.head_width.value_or(model.width / heads_));
  epsilon_ =
      settings.positive({family_.epsilon_name, "attention.layer_norm_rms_epsilon"},
                        settings.positive({"", "attention.layer_norm_epsilon"}, family_.epsilon));
  if (family_.reads_hidden_act) settings.expect({"hidden_act", ""}, {"silu", "swish"});

  if (family_.embedding.empty()) return;

  // Multi-token prediction heads and vision towers play no part in the text model's logits.
  const int64_t extra = settings.integer({"", "nextn_predict_layers"}).value_or(0);
  for (int64_t i = 0; i < extra && model.blocks > 1; ++i)
    builder.ignore(block_name("", --model.blocks).gguf);
  if (family_.target != nullptr) {
    builder.borrow_embedding_and_head(*family_.target, family_.prefix);
    return;
  }
  for (const char* part :
       {"mtp.", "visual.", "vision_tower.", "multi_modal_projector.", "rotary_emb.inv_freq"}) {
    builder.ignore(part);
  }
  builder.add_embedding_and_head({family_.embedding, "token_embd"},
                                 {"model.", "model.language_model.", "language_model.model.",
                                  "model.text_model.", "backbone.", ""},
                                 family_.is_tied);
}

Norm Decoder::norm(const Name& name, size_t values) {
  std::vector<float> weights =
      builder_.read(name + Name{".weight", ".weight"}, {values > 0 ? values : width()});
  if (family_.norms_add_one && !builder_.settings().is_gguf()) {
    for (float& weight : weights) weight += 1;
  }
  return {Norm::Kind::kRms, static_cast<float>(epsilon_), builder_.keep(weights)};
}

Branch Decoder::enclosed_mixer_branch(size_t index) {
  return {mixer_branch(index).norm,
          norm(in_block(index, {"post_attention_layernorm", "post_attention_norm"}))};
}

Branch Decoder::enclosed_mlp_branch(size_t index) {
  return {norm(in_block(index, {"pre_feedforward_layernorm", "ffn_norm"})),
          norm(in_block(index, {"post_feedforward_layernorm", "post_ffw_norm"}))};
}

SelfAttentionParts Decoder::attention(size_t index, const Branch& branch,
                                      const AttentionDesign& design) {
  const size_t kv_heads =
      builder_.settings().size_for_block({"num_key_value_heads", "attention.head_count_kv"}, index,
                                         kMaxHeads, family_.kv_heads.value_or(heads_));
  if (heads_ % kv_heads != 0 || head_width_ == 0 ||
      (design.pairs_are_adjacent && head_width_ % 2 != 0)) {
    fail(ErrorKind::kCorrupt,
         "expected heads of even width in equal groups, found {} query and {} KV heads of {}",
         heads_, kv_heads, head_width_);
  }
  const size_t queries = heads_ * head_width_;
  const size_t keys = kv_heads * head_width_;
  const Name module = in_block(index, {design.module + ".", "attn_"});
  const auto input = [&](const Name& name, const MatrixShape& shape) {
    return builder_.linear(module + name, shape, design.bias);
  };
  const auto query_half = [&](size_t first) {
    return input(
        {"q_proj", "q"},
        {queries, width(), {.first = first, .alternating_rows = head_width_}, 2 * queries});
  };
  const Bias output_bias = design.biases_output ? design.bias : Bias::kNone;
  const RowOrder order = {.paired_head_width = design.pairs_are_adjacent ? head_width_ : 0};

  const auto part = [&](const Name& name, MatrixShape shape, size_t first_if_fused) {
    if (!design.is_fused) return input(name, shape);
    shape.order.first = first_if_fused;
    shape.stored_outputs = queries + 2 * keys;
    return input({"qkv_proj", "qkv"}, shape);
  };

  SelfAttentionParts parts = {
      .branch = branch,
      .query = design.gate_is_in_query ? query_half(0)
                                       : part({"q_proj", "q"}, {queries, width(), order}, 0),
      .key = part({"k_proj", "k"}, {keys, width(), order}, queries),
      .value = part({"v_proj", "v"}, {keys, width()}, queries + keys),
      .output =
          builder_.linear(module + Name{design.output, "output"}, {width(), queries}, output_bias),
      .gate = design.gate_is_in_query ? query_half(head_width_) : nullptr,
      .rotary = design.rotary,
      .scale = 1.0f / std::sqrt(static_cast<float>(head_width_)),
      .window = design.window,
      .placement = builder_.place_kv(kv_heads, head_width_, design.window)};
  if (builder_.recipe() != nullptr && attends_both_ways(builder_.settings())) {
    parts.is_bidirectional = true;
    // The setting then counts the keys on both sides together.
    if (parts.window > 0) parts.window = parts.window / 2 + 1;
  }
  if (!design.head_norms.empty()) {
    parts.query_norm = norm(module + Name{"q_" + design.head_norms, "q_norm"}, head_width_);
    parts.key_norm = norm(module + Name{"k_" + design.head_norms, "k_norm"}, head_width_);
  }
  return parts;
}

size_t Decoder::mlp_width(size_t index) const {
  return builder_.settings().size_for_block({"intermediate_size", "feed_forward_length"}, index,
                                            kMaxWidth);
}

MlpParts Decoder::mlp(size_t index, const Branch& branch, Bias bias) {
  const auto [hidden, down] = read_feed_forward(builder_, in_block(index, {"mlp.", ""}), "",
                                                {mlp_width(index), width()}, true, bias);
  return {branch, hidden, down};
}

size_t Decoder::window(size_t fallback) const {
  const Name name = {"sliding_window", "attention.sliding_window"};
  if (builder_.settings().integer(name) == 0) return 0;
  return builder_.settings().size(name, INT32_MAX, fallback);
}

bool Decoder::slides(size_t index, bool by_default) const {
  const Settings& settings = builder_.settings();
  if (const std::optional<bool> listed = settings.is_sliding_block(index)) return *listed;
  // GGUF has a flag for each block, or else the period of the full ones.
  const Name name = {"", "attention.sliding_window_pattern"};
  const std::span<const int64_t> pattern = settings.integers(name);
  if (pattern.empty()) return by_default;
  if (pattern.size() == blocks()) return pattern[index] != 0;
  return (index + 1) % settings.size(name, kMaxLayers) != 0;
}

}  // namespace lockstep
