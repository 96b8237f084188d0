// Muse Glimmer's text model: three sliding layers with rotary positions to one full layer without,
// gated attention, a normed embedding and capped logits.
#include "base/error.h"
#include "models/architectures/architectures.h"
#include "models/parts/decoder.h"
#include "models/parts/rotary_settings.h"

namespace lockstep {
namespace {

// `layer_rope_theta` has 0 for a block without positions, and otherwise repeats the model's base.
bool glimmer_rotates(const Settings& settings, size_t index, bool by_default) {
  const std::vector<double> bases = settings.numbers({"layer_rope_theta", ""});
  if (bases.empty()) return by_default;
  if (index >= bases.size())
    fail(ErrorKind::kCorrupt, "the list 'layer_rope_theta' has no item for block {}", index);
  const double theta = settings.positive({"rope_parameters.rope_theta", ""},
                                         settings.positive({"rope_theta", ""}, 10000));
  if (bases[index] != 0 && bases[index] != theta) {
    fail(ErrorKind::kUnsupported, "'layer_rope_theta' should be 0 or {} for block {}, but is {}",
         theta, index, bases[index]);
  }
  return bases[index] != 0;
}

}  // namespace

void build_muse_glimmer(ModelBuilder& builder) {
  const Settings& settings = builder.settings();
  settings.expect({"hidden_activation", ""}, {"silu", "swish"});
  Decoder decoder(builder,
                  {.epsilon = 1e-5, .kv_heads = 2, .head_width = 128, .norms_add_one = true});
  builder.ignore("vision_adapter.");
  builder.ignore("vision_projection.");
  Model& model = builder.model();
  model.embedding_norm = builder.constant_norm(model.width, decoder.epsilon());
  model.logit_scale = static_cast<float>(
      settings.positive({"output_multiplier", "logit_scale"}, 0.19611613513818404));
  model.logit_cap = static_cast<float>(
      settings.positive({"final_logit_softcapping", "final_logit_softcapping"}, 20));
  const RotaryColumns rotary = read_rotary(builder, decoder.head_width());
  const auto post_epsilon = static_cast<float>(settings.positive({"post_norm_eps", ""}, 1e-8));
  const auto with_post_epsilon = [&](Branch branch) {
    if (branch.post_norm) branch.post_norm->epsilon = post_epsilon;
    return branch;
  };

  for (size_t index = 0; index < decoder.blocks(); ++index) {
    const bool usually_slides = (decoder.blocks() - 1 - index) % 4 != 0;
    const bool slides = decoder.slides(index, usually_slides);
    const bool rotates =
        glimmer_rotates(settings, index, settings.is_gguf() ? slides : usually_slides);
    // The converter writes the heads' constant norms out as tensors.
    SelfAttentionParts attention =
        decoder.attention(index, with_post_epsilon(decoder.enclosed_mixer_branch(index)),
                          {.rotary = rotates ? rotary : RotaryColumns(),
                           .window = slides ? decoder.window(2048) : 0,
                           .bias = builder.bias_if("attention_bias"),
                           .pairs_are_adjacent = settings.is_gguf(),
                           .head_norms = settings.is_gguf() ? "norm" : ""});
    if (!settings.is_gguf()) {
      attention.query_norm =
          builder.constant_norm(decoder.head_width(), decoder.epsilon(),
                                settings.positive({"qk_scale_factor", ""}, 3.87));
      attention.key_norm = builder.constant_norm(decoder.head_width(), decoder.epsilon());
    }
    attention.gate = builder.linear(Decoder::in_block(index, {"self_attn.gate_proj", "attn_gate"}),
                                    {attention.query->matrix.outputs, model.width});
    builder.add_layer<SelfAttention>(attention);
    builder.add_layer<Mlp>(
        decoder.mlp(index, with_post_epsilon(decoder.enclosed_mlp_branch(index))));
    builder.end_block();
  }
  // Unlike the blocks' norms, this one has a plain weight.
  model.final_norm =
      builder.norm({"norm", "output_norm"}, Norm::Kind::kRms, model.width, decoder.epsilon());
}

}  // namespace lockstep
