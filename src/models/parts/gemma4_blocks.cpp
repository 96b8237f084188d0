#include "models/parts/gemma4_blocks.h"

#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "layers/scale_residual.h"
#include "models/parts/rotary_settings.h"

namespace lockstep {
namespace {

bool is_unified_gemma(const Settings& settings) {
  return settings.architecture().starts_with("gemma4_unified");
}

void refuse_other_gemma4_settings(const Settings& settings) {
  settings.expect({"hidden_activation", ""}, {"gelu_pytorch_tanh"});
  // With "vision", only an image's rows see ahead.
  settings.expect({"use_bidirectional_attention", ""}, {"vision"});
  for (const std::string_view name : settings.names_in({"per_layer_config.", "-"})) {
    if (name.ends_with(".head_dim") || name.ends_with(".num_key_value_heads")) continue;
    fail(ErrorKind::kUnsupported,
         "'per_layer_config' sets {}; Lockstep supports head_dim and num_key_value_heads there",
         excerpt(name));
  }
}

// Proportional RoPE has the frequencies of a whole head, but only the first of its pairs turn.
Rotary read_gemma4_rotary(ModelBuilder& builder, size_t head_width, bool slides) {
  const Settings& settings = builder.settings();
  const auto name = [&](const std::string& key, const std::string& gguf = "") {
    return Name{fmt::format("rope_parameters.{}_attention.{}", slides ? "sliding" : "full", key),
                gguf};
  };
  const std::string suffix = slides ? "_swa" : "";
  const bool is_stated = settings.has(name("rope_type"));
  settings.expect(name("rope_type", "rope.scaling.type"), {"default", "none", "proportional"});
  const double theta =
      settings.positive(name("rope_theta", "rope.freq_base" + suffix), slides ? 1e4 : 1e6);
  const size_t rotated =
      settings.size({"", "rope.dimension_count" + suffix}, kMaxWidth, head_width);
  if (head_width % 2 != 0 || rotated != head_width || theta <= 1) {
    fail(ErrorKind::kCorrupt,
         "rotary positions need whole heads of even width and a base above 1, but these are {} of "
         "{} and {}",
         rotated, head_width, theta);
  }
  Rotary rotary = plain_rotary(head_width, theta);
  std::vector<float>& frequencies = rotary.frequencies;

  if (settings.is_gguf()) {
    if (slides) return rotary;
    // The converter stops a pair by dividing its frequency by this.
    constexpr float kStopped = 1e30f;
    const std::vector<float> divisors = builder.read({"", "rope_freqs.weight"}, {head_width / 2});
    for (size_t i = 0; i < divisors.size(); ++i)
      frequencies[i] = divisors[i] >= kStopped ? 0 : frequencies[i] / divisors[i];
  } else if (is_stated ? settings.text(name("rope_type")) == "proportional" : !slides) {
    const double share = settings.positive(name("partial_rotary_factor"), is_stated ? 1 : 0.25);
    const auto factor = static_cast<float>(settings.positive(name("factor"), 1));
    const auto pairs =
        static_cast<size_t>(std::min(1.0, share) * static_cast<double>(head_width) / 2);
    for (size_t i = 0; i < frequencies.size(); ++i)
      frequencies[i] = i < pairs ? frequencies[i] / factor : 0;
  }
  return rotary;
}

}  // namespace

Gemma4Blocks::Gemma4Blocks(ModelBuilder& builder, std::string embedding)
    : builder_(builder),
      decoder_(builder, {.blocks = 30,
                         .context_tokens = is_unified_gemma(builder.settings()) ? 262144 : 131072,
                         .heads = 8,
                         .head_width = 256,
                         .is_tied = true,
                         .embedding = std::move(embedding)}) {
  const Settings& settings = builder.settings();
  refuse_other_gemma4_settings(settings);
  for (size_t index = 0; index < decoder_.blocks(); ++index) {
    Kind& kind = slides(index) ? sliding_ : full_;
    if (kind.head_width > 0) continue;
    // The settings have spelt the widths in three ways, and the tensors leave no doubt.
    const size_t stored = builder.rows_of(
        Decoder::in_block(index, {"self_attn.q_norm.weight", "attn_q_norm.weight"}));
    kind.head_width = std::min(stored > 0 ? stored : decoder_.head_width(), kMaxWidth);
    kind.rotary = builder.add_rotary(read_gemma4_rotary(builder, kind.head_width, slides(index)));
  }
  if (sliding_.head_width == 0) return;
  window_ = settings.size({"sliding_window", "attention.sliding_window"}, INT32_MAX,
                          is_unified_gemma(settings) ? 1024 : 512);
}

// `transformers` gives the last block full attention, whatever the list says.
bool Gemma4Blocks::slides(size_t index) const {
  if (index + 1 == decoder_.blocks() && !builder_.settings().is_gguf()) return false;
  return decoder_.slides(index, (index + 1) % 6 != 0);
}

SelfAttentionParts Gemma4Blocks::queries(size_t index) {
  const Kind& kind = kind_of(index);
  const Name module = Decoder::in_block(index, {"self_attn.", "attn_"});
  const size_t width = decoder_.heads() * kind.head_width;
  const Bias bias = builder_.bias_if("attention_bias");
  return {
      .branch = decoder_.enclosed_mixer_branch(index),
      .query = builder_.linear(module + Name{"q_proj", "q"}, {width, decoder_.width()}, bias),
      .key = nullptr,
      .value = nullptr,
      .output = builder_.linear(module + Name{"o_proj", "output"}, {decoder_.width(), width}, bias),
      .query_norm = decoder_.norm(module + Name{"q_norm", "q_norm"}, kind.head_width),
      .rotary = kind.rotary,
      .scale = 1,
      .window = slides(index) ? window_ : 0,
      .placement = {.layout = {builder_.model().options.kv, kind.head_width}},
      .images_see_ahead = builder_.model().images_see_ahead && slides(index)};
}

MlpParts Gemma4Blocks::mlp(size_t index, size_t widening) {
  Expert expert = read_feed_forward(builder_, Decoder::in_block(index, {"mlp.", ""}), "",
                                    {widening * decoder_.mlp_width(index), decoder_.width()}, true);
  expert.hidden.activation = Activation::kGelu;
  return {decoder_.enclosed_mlp_branch(index), expert.hidden, expert.down};
}

void Gemma4Blocks::end_block(size_t index) {
  const Name scalar = Decoder::in_block(index, {"layer_scalar", "layer_output_scale.weight"});
  if (builder_.has_tensor(scalar)) builder_.add_layer<ScaleResidual>(builder_.read(scalar, {1})[0]);
  builder_.end_block();
}

}  // namespace lockstep
