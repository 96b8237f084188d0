// DFlash and DFlash2: a few of Qwen3's layers that fill in a block of masked tokens at once.
#include <cmath>

#include "base/float_mode.h"
#include "layers/draft_block.h"
#include "models/drafters.h"
#include "models/parts/dense_decoder.h"
#include "models/parts/rotary_settings.h"

namespace lockstep {
namespace {

constexpr size_t kMaxBlockTokens = 64;
constexpr size_t kMaxCandidates = 256;

// A setting may stand in a group of its own, or among the others.
Name dflash_name(const Settings& settings, const std::string& key) {
  const Name grouped = {"dflash_config." + key, ""};
  return settings.has(grouped) ? grouped : Name{key, ""};
}

// By default they are spread evenly, from the second block to the third from the end.
std::vector<size_t> read_taps(const Settings& settings, size_t layers, const Model& target) {
  require_fit("count of target layers",
              settings.size({"num_target_layers", ""}, kMaxLayers, target.blocks), target.blocks);
  const std::span<const int64_t> stated =
      settings.integers(dflash_name(settings, "target_layer_ids"));
  std::vector<int64_t> ids(stated.begin(), stated.end());
  const auto blocks = static_cast<double>(target.blocks);
  for (size_t i = 0; stated.empty() && i < layers; ++i) {
    const double spread = 1 + static_cast<double>(i) * (blocks - 4) / std::max(1.0, layers - 1.0);
    ids.push_back(layers == 1 ? target.blocks / 2 : std::lrint(spread));
  }
  for (const int64_t id : ids) {
    if (id >= 0 && std::cmp_less(id, target.blocks)) continue;
    fail(ErrorKind::kInvalidArgument, "the drafter reads layer {}, but the model has {} layers", id,
         target.blocks);
  }
  if (target.final_mixer)
    fail(ErrorKind::kUnsupported, "Lockstep cannot tell this model's layers apart for a drafter");
  return {ids.begin(), ids.end()};
}

ConvolutionPair read_convolution_pair(ModelBuilder& builder, const Name& module) {
  const Settings& settings = builder.settings();
  const size_t width = builder.model().width;
  const size_t taps = settings.size(dflash_name(settings, "conv_kernel_size"), kMaxTaps);
  const size_t group = settings.size(dflash_name(settings, "conv_group_size"), width);
  if (width % group != 0)
    fail(ErrorKind::kCorrupt, "expected groups that divide the width {}, found {}", width, group);
  const float* weights =
      builder.keep(builder.read(module + Name{".base_kernel", ""}, {2, taps, width}));
  return {
      builder.linear(module + Name{".kernel_projection", ""}, {2 * taps * width / group, width}),
      {weights, taps, group},
      {weights + taps * width, taps, group}};
}

CandidateSelector read_selector(ModelBuilder& builder) {
  const Settings& settings = builder.settings();
  const Model& model = builder.model();
  const size_t rank = settings.size(dflash_name(settings, "selector_rank"), kMaxWidth);
  const auto codebook = [&](const std::string& which) {
    const Name bare = {"candidate_selector." + which + "_codebook", ""};
    return builder.table(builder.has_tensor(bare) ? bare : bare + Name{".weight", ""},
                         {model.vocabulary, rank});
  };
  return {builder.linear({"candidate_selector.hidden_projection", ""}, {rank, model.width}),
          codebook("predecessor"), codebook("successor"),
          settings.size(dflash_name(settings, "selector_top_k"),
                        std::min(kMaxCandidates, model.vocabulary))};
}

// A window only limits what is seen: every layer keeps all its keys, so none needs a snapshot.
DraftBlockParts read_draft_block(ModelBuilder& builder, Decoder& decoder, size_t index,
                                 const AttentionDesign& design, bool has_convolutions) {
  const Settings& settings = builder.settings();
  DraftBlockParts parts = {decoder.attention(index, decoder.mixer_branch(index), design),
                           decoder.mlp(index, decoder.mlp_branch(index))};
  const bool slides = has_window(settings, Windows::kAsInQwen, index);
  const bool is_listed_as_sliding = settings.is_sliding_block(index).value_or(false);
  parts.attention.window = slides ? decoder.window() : 0;
  parts.attention.is_bidirectional =
      !settings.flag({"is_causal", ""}).value_or(slides || is_listed_as_sliding);
  if (!has_convolutions) return parts;
  parts.around_attention =
      read_convolution_pair(builder, Decoder::in_block(index, {"attention_conv", ""}));
  parts.around_mlp = read_convolution_pair(builder, Decoder::in_block(index, {"mlp_conv", ""}));
  return parts;
}

BlockModel build_dflash(ModelBuilder& builder, const Model& target) {
  const Settings& settings = builder.settings();
  const auto name = [&](const std::string& key) { return dflash_name(settings, key); };
  Decoder decoder(builder, {.head_width = 128, .target = &target});
  const std::vector<size_t> taps = read_taps(settings, decoder.blocks(), target);
  const size_t block_tokens = settings.size(name("block_size"), kMaxBlockTokens, 16);
  const std::optional<int64_t> mask = settings.integer(name("mask_token_id"));
  if (!mask) fail(ErrorKind::kCorrupt, "the setting 'mask_token_id' is missing");
  if (*mask < 0 || std::cmp_greater_equal(*mask, target.vocabulary)) {
    fail(ErrorKind::kInvalidArgument,
         "the drafter's mask token is {}, but the model's vocabulary is {}", *mask,
         target.vocabulary);
  }

  Model& model = builder.model();
  model.feature_width = taps.size() * model.width;
  model.embedding_scale = static_cast<float>(settings.positive(name("input_embedding_scale"), 1));
  model.logit_scale = static_cast<float>(settings.positive(name("output_multiplier"), 1));
  if (const Name cap = name("final_logit_softcapping"); settings.number(cap) > 0)
    model.logit_cap = static_cast<float>(settings.positive(cap));
  builder.add_layer<ProjectFeatures>(
      ProjectFeaturesParts{builder.linear({"fc", ""}, {model.width, model.feature_width}),
                           decoder.norm({"hidden_norm", ""})});
  const bool is_second = builder.has_tensor({"candidate_selector.hidden_projection.weight", ""});
  const AttentionDesign design = {.rotary = read_rotary(builder, decoder.head_width()),
                                  .bias = builder.bias_if("attention_bias"),
                                  .head_norms = "norm"};
  for (size_t index = 0; index < decoder.blocks(); ++index) {
    builder.add_layer<DraftBlock>(read_draft_block(builder, decoder, index, design, is_second));
    builder.end_block();
  }
  decoder.finish();
  const auto selector = is_second ? std::optional(read_selector(builder)) : std::nullopt;
  return {builder.finish(), taps, block_tokens, token_at(*mask), selector};
}

}  // namespace

BlockModel plan_block_drafter(const Checkpoint& checkpoint, const Model& target) {
  const StandardFloatMode float_mode;
  return with_subject(checkpoint.path.string(), [&] {
    ModelBuilder builder(checkpoint, target);
    return build_dflash(builder, target);
  });
}

}  // namespace lockstep
