// Gemma 4's text model. Its last blocks may share the keys and values of earlier ones, each block
// may have an embedding of its own, and experts may run beside the MLP.
#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "layers/experts_beside_mlp.h"
#include "layers/per_layer_embedding.h"
#include "layers/shared_kv_attention.h"
#include "models/architectures/architectures.h"
#include "models/parts/expert_parts.h"
#include "models/parts/gemma4_blocks.h"

namespace lockstep {
namespace {

// A count for which 0 means that the model has none.
size_t count_or_zero(const Settings& settings, const Name& name, size_t limit, size_t fallback) {
  return settings.integer(name) == 0 ? 0 : settings.size(name, limit, fallback);
}

NormedValueAttentionParts read_own_kv(ModelBuilder& builder, Gemma4Blocks& blocks, size_t index) {
  const Settings& settings = builder.settings();
  Decoder& decoder = blocks.decoder();
  const Name module = Decoder::in_block(index, {"self_attn.", "attn_"});
  const size_t head_width = blocks.head_width(index);
  const size_t kv_heads =
      std::max<size_t>(1, builder.rows_of(module + Name{"k_proj.weight", "k.weight"}) / head_width);
  if (decoder.heads() % kv_heads != 0) {
    fail(ErrorKind::kCorrupt, "expected heads in equal groups, found {} query and {} KV heads",
         decoder.heads(), kv_heads);
  }
  const auto input = [&](const Name& name) {
    return builder.linear(module + name, {kv_heads * head_width, decoder.width()},
                          builder.bias_if("attention_bias"));
  };
  const bool values_are_keys =
      !blocks.slides(index) &&
      (settings.is_gguf() ? !builder.has_tensor(module + Name{"", "v.weight"})
                          : settings.flag({"attention_k_eq_v", ""}).value_or(false));

  SelfAttentionParts parts = blocks.queries(index);
  parts.key = input({"k_proj", "k"});
  if (!values_are_keys) parts.value = input({"v_proj", "v"});
  parts.key_norm = decoder.norm(module + Name{"k_norm", "k_norm"}, head_width);
  parts.placement = builder.place_kv(kv_heads, head_width, parts.window);
  return {parts, builder.constant_norm(head_width, decoder.epsilon())};
}

void add_gemma4_attention(ModelBuilder& builder, Gemma4Blocks& blocks, size_t index, bool shares) {
  SharedKv& shared = builder.model().shared_kv;
  std::optional<KvPlacement>& last = blocks.slides(index) ? shared.windowed : shared.full;
  if (!shares) {
    const NormedValueAttentionParts parts = read_own_kv(builder, blocks, index);
    last = parts.attention.placement;
    return builder.add_layer<NormedValueAttention>(parts);
  }
  if (!last) {
    fail(ErrorKind::kCorrupt,
         "block {} shares keys and values, but no earlier block of its kind has any", index);
  }
  SelfAttentionParts parts = blocks.queries(index);
  parts.placement = *last;
  builder.add_layer<SharedKvAttention>(parts);
  // Published checkpoints keep these blocks' own projections and norms, which nothing uses.
  for (const Name& unused : {Name{"self_attn.k_", "attn_k"}, Name{"self_attn.v_", "attn_v"}}) {
    const Name name = Decoder::in_block(index, unused);
    builder.ignore(builder.settings().is_gguf() ? name.gguf : name.safetensors);
  }
}

ExpertsBesideMlpParts read_gemma4_experts(ModelBuilder& builder, Decoder& decoder, size_t index,
                                          MlpParts mlp) {
  const Settings& settings = builder.settings();
  const Name block = Decoder::in_block(index, {});
  const Branch sum = mlp.branch;
  mlp.branch.post_norm =
      decoder.norm(block + Name{"post_feedforward_layernorm_1", "post_ffw_norm_1"});
  const Branch routed = {
      decoder.norm(block + Name{"pre_feedforward_layernorm_2", "pre_ffw_norm_2"}),
      decoder.norm(block + Name{"post_feedforward_layernorm_2", "post_ffw_norm_2"})};
  const Name older = {"expert_intermediate_size", ""};
  ExpertsParts experts = read_experts(
      builder, routed,
      {.module = block,
       .router = "router.proj",
       .hidden = settings.has(older) ? settings.size(older, kMaxWidth) : expert_width(settings),
       .used_name = "top_k_experts"});
  for (Expert& expert : experts.experts) expert.hidden.activation = Activation::kGelu;
  experts.routing.expert_scales = builder.vector(
      block + Name{"router.per_expert_scale", "ffn_down_exps.scale"}, experts.experts.size());
  const float* router_weight =
      builder.vector(block + Name{"router.scale", "ffn_gate_inp.scale"}, decoder.width());
  return {sum,
          mlp,
          std::move(experts),
          {Norm::Kind::kRms, static_cast<float>(decoder.epsilon()), router_weight},
          1 / std::sqrt(static_cast<float>(decoder.width()))};
}

// What all the blocks' embeddings share. The table is larger than the rest of the model, and a
// token reads only its own row, so it stays in its file.
struct PerLayerInputs {
  size_t width;
  Table table;
  Norm norm;
};

std::optional<PerLayerInputs> read_per_layer_inputs(ModelBuilder& builder, Decoder& decoder) {
  const Name name = {"embed_tokens_per_layer.weight", "per_layer_token_embd.weight"};
  const size_t width = count_or_zero(
      builder.settings(), {"hidden_size_per_layer_input", "embedding_length_per_layer_input"},
      kMaxWidth, builder.has_tensor(name) ? 256 : 0);
  if (width == 0) return std::nullopt;
  const size_t rows = std::max(builder.rows_of(name), builder.model().vocabulary);
  const Table table = builder.table(name, {rows, decoder.blocks() * width}, TableKind::kSparse);
  if (const WeightTypeInfo& type = info_of(table.type); width % type.block_values != 0) {
    fail(ErrorKind::kUnsupported,
         "the per-layer embeddings are {} wide, which is not a multiple of the {} in a block of {}",
         width, type.block_values, type.name);
  }
  builder.model().keeps_embeddings = true;
  return PerLayerInputs{width, table,
                        decoder.norm({"per_layer_projection_norm", "per_layer_proj_norm"}, width)};
}

PerLayerEmbeddingParts read_per_layer_embedding(ModelBuilder& builder, Decoder& decoder,
                                                size_t index, const PerLayerInputs& inputs) {
  const Name block = Decoder::in_block(index, {});
  const size_t narrow = inputs.width;
  const size_t wide = decoder.width();
  return {.table = inputs.table,
          .block = index,
          .blocks = decoder.blocks(),
          .from_embedding =
              builder.linear({"per_layer_model_projection", "per_layer_model_proj"},
                             {narrow, wide, {.first = index * narrow}, decoder.blocks() * narrow}),
          .projection_norm = inputs.norm,
          .gate = builder.linear(block + Name{"per_layer_input_gate", "inp_gate"}, {narrow, wide}),
          .output = builder.linear(block + Name{"per_layer_projection", "proj"}, {wide, narrow}),
          .branch = {{Norm::Kind::kNone},
                     decoder.norm(block + Name{"post_per_layer_input_norm", "post_norm"})}};
}

}  // namespace

void build_gemma4(ModelBuilder& builder) {
  const Settings& settings = builder.settings();
  Gemma4Blocks blocks(builder, "embed_tokens");
  Decoder& decoder = blocks.decoder();
  for (const char* tower : {"audio_tower.", "embed_audio.", "embed_vision.", "vision_embedder."})
    builder.ignore(tower);
  Model& model = builder.model();
  model.embedding_scale = std::sqrt(static_cast<float>(model.width));
  if (const Name cap = {"final_logit_softcapping", "final_logit_softcapping"}; settings.has(cap))
    model.logit_cap = static_cast<float>(settings.positive(cap));

  const size_t sharing = count_or_zero(
      settings, {"num_kv_shared_layers", "attention.shared_kv_layers"}, decoder.blocks(), 0);
  // GGUF lists each block's width instead.
  const bool doubles = settings.flag({"use_double_wide_mlp", ""}).value_or(false);
  const bool has_experts = settings.is_gguf()
                               ? settings.integer({"", "expert_count"}).value_or(0) != 0
                               : settings.flag({"enable_moe_block", ""}).value_or(false);
  const std::optional<PerLayerInputs> inputs = read_per_layer_inputs(builder, decoder);
  // GGUF does not say. Of the published models, it holds for those without per-layer embeddings.
  model.images_see_ahead =
      settings.is_gguf() ? !inputs : settings.text({"use_bidirectional_attention", ""}) == "vision";

  for (size_t index = 0; index < decoder.blocks(); ++index) {
    const bool shares = index + sharing >= decoder.blocks();
    add_gemma4_attention(builder, blocks, index, shares);
    const MlpParts mlp = blocks.mlp(index, shares && doubles ? 2 : 1);
    if (has_experts) {
      builder.add_layer<ExpertsBesideMlp>(read_gemma4_experts(builder, decoder, index, mlp));
    } else {
      builder.add_layer<Mlp>(mlp);
    }
    if (inputs)
      builder.add_layer<PerLayerEmbedding>(
          read_per_layer_embedding(builder, decoder, index, *inputs));
    blocks.end_block(index);
  }
  decoder.finish();
}

}  // namespace lockstep
