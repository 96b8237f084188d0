// Gemma 4's assistant: a few narrow blocks that draft from their target's keys and values.
#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/float_mode.h"
#include "layers/assistant_input.h"
#include "layers/shared_kv_attention.h"
#include "models/drafters.h"
#include "models/parts/gemma4_blocks.h"

namespace lockstep {
namespace {

// The clusters' settings stand outside `text_config`.
TokenClusters read_token_clusters(ModelBuilder& builder, const Metadata& outer, size_t vocabulary) {
  const size_t count = outer.size("num_centroids", vocabulary, 2048);
  const size_t used = outer.size("centroid_intermediate_top_k", count, 32);
  if (vocabulary % count != 0 || used > count) {
    fail(ErrorKind::kCorrupt,
         "expected {} tokens in equal clusters, found {} clusters with {} used", vocabulary, count,
         used);
  }
  TokenClusters clusters = {count, used};
  for (const int64_t token :
       builder.integers({"masked_embedding.token_ordering", ""}, vocabulary)) {
    if (token < 0 || std::cmp_greater_equal(token, vocabulary)) {
      fail(ErrorKind::kCorrupt, "the drafter's clusters list token {}, but its vocabulary is {}",
           token, vocabulary);
    }
    clusters.tokens.push_back(static_cast<size_t>(token));
  }
  return clusters;
}

// Adds the embedding and the head. GGUF leaves the clusters out, so there the head is whole.
std::optional<TokenClusters> add_assistant_head(ModelBuilder& builder, const Metadata& outer,
                                                const Model& target) {
  Model& model = builder.model();
  const Name table = {"model.embed_tokens.weight", "token_embd.weight"};
  require_fit("vocabulary", builder.rows_of(table), target.vocabulary);
  if (!outer.flag("use_ordered_embeddings").value_or(false)) {
    builder.add_embedding_and_head({"embed_tokens", "token_embd"}, {"model."}, true);
    builder.ignore("masked_embd_");
    return std::nullopt;
  }
  model.vocabulary = target.vocabulary;
  TokenClusters clusters = read_token_clusters(builder, outer, model.vocabulary);
  model.head =
      builder.exact_linear({"masked_embedding.centroids", ""}, {clusters.count, model.width});
  const Name own = {"lm_head.weight", ""};
  model.token_embedding =
      builder.table(builder.has_tensor(own) ? own : table, {model.vocabulary, model.width});
  builder.ignore(table.safetensors);
  builder.set_prefix("model.");
  return clusters;
}

SelfAttentionParts read_assistant_attention(Gemma4Blocks& blocks, size_t index,
                                            const Model& target) {
  const bool slides = blocks.slides(index);
  const std::optional<KvPlacement>& kv = slides ? target.shared_kv.windowed : target.shared_kv.full;
  if (!kv || (slides && target.state.window_tokens < 2)) {
    fail(ErrorKind::kInvalidArgument,
         "the drafter needs the keys of a Gemma 4 model's {} attention, which this {} model lacks",
         slides ? "sliding" : "full", target.architecture);
  }
  require_fit("head width", blocks.head_width(index), kv->layout.head_width);
  if (blocks.decoder().heads() % kv->kv_heads != 0) {
    fail(ErrorKind::kInvalidArgument,
         "the drafter's {} heads cannot share the model's {} KV heads equally",
         blocks.decoder().heads(), kv->kv_heads);
  }
  SelfAttentionParts parts = blocks.queries(index);
  parts.placement = *kv;
  // A window counts the query's own key, which the target has yet to compute.
  if (slides) parts.window = std::clamp<size_t>(parts.window, 2, target.state.window_tokens) - 1;
  return parts;
}

AssistantModel build_assistant(ModelBuilder& builder, const Metadata& outer, const Model& target) {
  const Settings& settings = builder.settings();
  Model& model = builder.model();
  model.borrows_state = true;
  model.width = settings.size({"hidden_size", "embedding_length"}, kMaxWidth);
  model.feature_width = settings.is_gguf()
                            ? settings.size({"", "embedding_length_out"}, kMaxWidth)
                            : outer.size("backbone_hidden_size", kMaxWidth, target.width);
  require_fit("target width", model.feature_width, target.width);
  builder.add_layer<AssistantInput>(AssistantInputParts{
      target.token_embedding, target.embedding_scale,
      builder.linear({"pre_projection", "nextn.pre_projection"}, {model.width, 2 * target.width})});
  const Linear* to_features =
      builder.linear({"post_projection", "nextn.post_projection"}, {target.width, model.width});
  std::optional<TokenClusters> clusters = add_assistant_head(builder, outer, target);

  Gemma4Blocks blocks(builder, "");
  for (size_t index = 0; index < model.blocks; ++index) {
    builder.add_layer<SharedKvAttention>(read_assistant_attention(blocks, index, target));
    builder.add_layer<Mlp>(blocks.mlp(index));
    blocks.end_block(index);
  }
  blocks.decoder().finish();
  return {builder.finish(), to_features, std::move(clusters)};
}

}  // namespace

AssistantModel plan_assistant(const Checkpoint& checkpoint, const Model& target) {
  const StandardFloatMode float_mode;
  return with_subject(checkpoint.path.string(), [&] {
    ModelBuilder builder(checkpoint, target);
    return build_assistant(builder, checkpoint.settings, target);
  });
}

}  // namespace lockstep
