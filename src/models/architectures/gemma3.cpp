// Gemma 3's text model: five sliding layers to one full, with a norm on each side of every branch.
// EmbeddingGemma is the same, but attends in both directions.
#include <algorithm>

#include "models/architectures/architectures.h"
#include "models/parts/gemma_parts.h"
#include "models/parts/rotary_settings.h"

namespace lockstep {
namespace {

double sliding_theta(const Settings& settings) {
  settings.expect({"rope_parameters.sliding_attention.rope_type", ""}, {"default"});
  const double older = settings.positive({"rope_local_base_freq", "rope.freq_base_swa"}, 10000);
  return std::max(1.0,
                  settings.positive({"rope_parameters.sliding_attention.rope_theta", ""}, older));
}

}  // namespace

void build_gemma3(ModelBuilder& builder) {
  const Settings& settings = builder.settings();
  Decoder decoder = gemma_decoder(builder, 131072);
  if (const Name cap = {"final_logit_softcapping", "final_logit_softcapping"}; settings.has(cap)) {
    builder.model().logit_cap = static_cast<float>(settings.positive(cap));
  }
  builder.model().images_see_ahead = true;

  const AttentionDesign full = {
      .rotary = read_rotary(builder, decoder.head_width(),
                            {.theta = 1e6, .group = "rope_parameters.full_attention."}),
      .bias = builder.bias_if("attention_bias"),
      .head_norms = "norm"};
  AttentionDesign sliding = full;
  sliding.rotary = builder.add_rotary(plain_rotary(decoder.head_width(), sliding_theta(settings)));
  sliding.window = decoder.window(settings.is_gguf() ? 0 : 4096);
  const size_t period =
      settings.size({"sliding_window_pattern", "attention.sliding_window_pattern"}, kMaxLayers, 6);

  for (size_t index = 0; index < decoder.blocks(); ++index) {
    const bool slides =
        settings.is_sliding_block(index).value_or((index + 1) % period != 0) && sliding.window > 0;
    SelfAttentionParts attention =
        decoder.attention(index, decoder.enclosed_mixer_branch(index), slides ? sliding : full);
    attention.scale = gemma_query_scale(settings, decoder, 62);
    attention.images_see_ahead = true;
    add_gemma_block(builder, decoder, index, attention);
  }
  decoder.finish();
}

}  // namespace lockstep
