#include "models/parts/rotary_settings.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "base/error.h"
#include "numerics/maths.h"

namespace lockstep {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

// `share` is 0 to keep the frequency, and 1 to divide it by the whole factor.
void blend(float& frequency, double factor, double share) {
  share = std::clamp(share, 0.0, 1.0);
  frequency = static_cast<float>(frequency / factor * share + frequency * (1 - share));
}

void stretch_linearly(Rotary& rotary, double factor) {
  for (float& frequency : rotary.frequencies) blend(frequency, factor, 1);
}

// Llama 3 stretches the wavelengths beyond the original context, keeps the short ones, and blends
// those between.
void stretch_as_llama3(Rotary& rotary, const Settings& settings, const std::string& group) {
  const double factor = settings.positive({group + "factor", ""});
  const double low = settings.positive({group + "low_freq_factor", ""});
  const double high = settings.positive({group + "high_freq_factor", ""});
  const double original = settings.positive({group + "original_max_position_embeddings", ""});
  const double range = high - low;
  for (float& frequency : rotary.frequencies) {
    const double below_high = high - original * frequency / kTurn;
    blend(frequency, factor, range > 0 ? below_high / range : (below_high > 0 ? 1 : 0));
  }
}

// YaRN (arXiv 2309.00071) blends by the pair's index, between those that turn `beta_fast` and
// `beta_slow` times over the original context.
void stretch_as_yarn(Rotary& rotary, const Settings& settings, const std::string& group,
                     double theta, bool truncates, Model& model) {
  const auto name = [&](const std::string& key, const std::string& gguf = "") {
    return Name{group + key, gguf};
  };
  const auto context = static_cast<double>(model.context_tokens);
  const double original = settings.positive(
      name("original_max_position_embeddings", "rope.scaling.original_context_length"), context);
  const double factor =
      settings.positive(name("factor", "rope.scaling.factor"), context / original);
  const auto pairs = static_cast<double>(rotary.frequencies.size());
  const auto pair_turning = [&](double turns) {
    return pairs * maths::log(original / (turns * kTurn)) / maths::log(theta);
  };
  double low =
      pair_turning(settings.positive(name("beta_fast", "rope.scaling.yarn_beta_fast"), 32));
  double high =
      pair_turning(settings.positive(name("beta_slow", "rope.scaling.yarn_beta_slow"), 1));
  const bool rounds_range = settings.flag(name("truncate")).value_or(truncates);
  low = std::max(rounds_range ? std::floor(low) : low, 0.0);
  high = std::min(rounds_range ? std::ceil(high) : high, 2 * pairs - 1);
  if (high == low) high += 0.001;
  for (size_t i = 0; i < rotary.frequencies.size(); ++i)
    blend(rotary.frequencies[i], factor, (static_cast<double>(i) - low) / (high - low));

  double gain = yarn_gain(factor, 1);
  // A zero counts as unset, as in `transformers`.
  if (settings.number(name("mscale")).value_or(0) != 0 &&
      settings.number(name("mscale_all_dim")).value_or(0) != 0) {
    gain = yarn_gain(factor, settings.positive(name("mscale"))) /
           yarn_gain(factor, settings.positive(name("mscale_all_dim")));
  }
  gain = settings.positive(name("attention_factor", "rope.scaling.yarn_attn_factor"), gain);
  rotary.gain = static_cast<float>(gain);
  model.context_tokens = static_cast<size_t>(
      std::clamp(factor * original, context, static_cast<double>(kMaxContextTokens)));
}

// `length` is "short" or "long".
std::vector<float> read_longrope_factors(ModelBuilder& builder, const std::string& group,
                                         const std::string& length, size_t pairs) {
  if (builder.settings().is_gguf())
    return builder.read({"", "rope_factors_" + length + ".weight"}, {pairs});
  const Name name = {group + length + "_factor", ""};
  std::vector<float> factors;
  for (const double factor : builder.settings().numbers(name))
    factors.push_back(static_cast<float>(std::clamp(factor, 0.0, 1e30)));
  if (factors.size() != pairs) {
    fail(ErrorKind::kCorrupt, "the setting '{}' should have {} numbers, but has {}",
         name.safetensors, pairs, factors.size());
  }
  return factors;
}

// LongRoPE (arXiv 2402.13753) divides each frequency by a factor of its own. `transformers` changes
// from the short factors to the long as a sequence grows, which no cache could follow exactly.
void stretch_as_longrope(Rotary& rotary, ModelBuilder& builder, const std::string& group) {
  const Settings& settings = builder.settings();
  Model& model = builder.model();
  const std::string key = "original_max_position_embeddings";
  const size_t original =
      settings.size({key, "rope.scaling.original_context_length"}, kMaxContextTokens,
                    settings.size({group + key, ""}, kMaxContextTokens, 4096));
  const LongRope choice = {original, std::max(original, model.context_tokens),
                           model.options.context_tokens.value_or(0) > original};

  const size_t pairs = rotary.frequencies.size();
  const std::vector<float> short_factors = read_longrope_factors(builder, group, "short", pairs);
  const std::vector<float> long_factors = read_longrope_factors(builder, group, "long", pairs);
  for (size_t i = 0; i < pairs; ++i)
    rotary.frequencies[i] /= choice.is_long ? long_factors[i] : short_factors[i];

  // Both sets have the same gain.
  const auto tokens = static_cast<double>(original);
  const double factor =
      settings.positive({group + "factor", ""}, static_cast<double>(model.context_tokens) / tokens);
  const double gain =
      factor <= 1 || original == 1 ? 1 : std::sqrt(1 + maths::log(factor) / maths::log(tokens));
  rotary.gain = static_cast<float>(
      settings.positive({group + "attention_factor", "rope.scaling.attn_factor"}, gain));
  model.long_rope = choice;
  model.context_tokens = choice.is_long ? choice.long_tokens : choice.short_tokens;
}

// Phi-3's first settings called it `su` or `yarn`, and its GGUF files only hold the factors.
bool is_longrope(const ModelBuilder& builder, const Name& type) {
  if (builder.settings().is_gguf()) return builder.has_tensor({"", "rope_factors_long.weight"});
  const std::optional<std::string_view> name = builder.settings().text(type);
  return name == "longrope" || name == "su" || name == "yarn";
}

// In M-RoPE the pairs go to time, height and width in turn. Once height or width has its share,
// time takes its turns too.
std::vector<uint8_t> interleaved_axes(const Settings& settings, const Name& name,
                                      std::span<const int64_t> sections, size_t pairs) {
  constexpr size_t kAxes = 3;
  if (const std::span<const int64_t> stated = settings.integers(name); !stated.empty())
    sections = stated;
  if (sections.size() < kAxes) {
    fail(ErrorKind::kCorrupt, "the setting '{}' should have {} numbers, but has {}",
         settings.is_gguf() ? name.gguf : name.safetensors, kAxes, sections.size());
  }
  std::vector<uint8_t> axes(pairs);
  for (size_t i = 0; i < pairs; ++i) {
    if (std::cmp_less(i / kAxes, sections[i % kAxes])) axes[i] = static_cast<uint8_t>(i % kAxes);
  }
  return axes;
}

}  // namespace

double yarn_gain(double factor, double strength) {
  return factor <= 1 ? 1.0 : 0.1 * strength * maths::log(factor) + 1.0;
}

// `transformers` has kept these in rope_scaling, in rope_parameters and at the top level. Model
// cards tell users to add a rope_scaling, so that comes first.
std::string scaling_group(const Settings& settings, const RotaryDefaults& defaults) {
  const bool is_older =
      settings.has({"rope_scaling.type", ""}) || settings.has({"rope_scaling.rope_type", ""});
  return is_older ? "rope_scaling." : defaults.group;
}

// The steps round to float32 where `transformers` does.
Rotary plain_rotary(size_t width, double theta) {
  Rotary rotary;
  for (size_t i = 0; i + 1 < width; i += 2) {
    const float exponent = static_cast<float>(i) / static_cast<float>(width);
    rotary.frequencies.push_back(1.0f / static_cast<float>(maths::pow(theta, exponent)));
  }
  return rotary;
}

RotaryColumns read_rotary(ModelBuilder& builder, size_t head_width,
                          const RotaryDefaults& defaults) {
  const Settings& settings = builder.settings();
  const std::string group = scaling_group(settings, defaults);
  Name type = {group + "rope_type", "rope.scaling.type"};
  if (!settings.has(type)) type.safetensors = group + "type";
  const std::string_view scaling = settings.text(type).value_or("default");
  // For the settings that are not part of the scaling.
  const auto anywhere = [&](const std::string& key, const std::string& gguf) -> Name {
    for (const std::string& each : {group, defaults.group}) {
      if (settings.has({each + key, gguf})) return {each + key, gguf};
    }
    return {key, gguf};
  };

  const double share =
      std::min(1.0, settings.positive(anywhere("partial_rotary_factor", ""), defaults.share));
  const size_t turning =
      settings.size({"", "rope.dimension_count"}, head_width,
                    static_cast<size_t>(static_cast<double>(head_width) * share));
  const size_t width = defaults.is_proportional || scaling == "proportional" ? head_width : turning;
  const double theta = settings.positive(anywhere("rope_theta", "rope.freq_base"), defaults.theta);
  if (width % 2 != 0 || theta <= 1) {
    fail(ErrorKind::kCorrupt,
         "rotary positions need an even width and a base above 1, but these are {} and {}", width,
         theta);
  }
  Rotary rotary = plain_rotary(width, theta);
  for (size_t i = turning / 2; i < width / 2; ++i) rotary.frequencies[i] = 0;

  const bool has_factors = defaults.may_be_longrope && is_longrope(builder, type);
  // Scaling that depends on the current length cannot equal a cold run, and is left out.
  if (!has_factors)
    settings.expect(type, {"default", "none", "linear", "llama3", "yarn", "proportional"});
  if (has_factors) {
    stretch_as_longrope(rotary, builder, group);
  } else if (scaling == "proportional") {
    stretch_linearly(rotary, settings.positive({group + "factor", ""}, 1));
  } else if (scaling == "linear") {
    stretch_linearly(rotary, settings.positive({group + "factor", "rope.scaling.factor"}));
  } else if (scaling == "llama3") {
    stretch_as_llama3(rotary, settings, group);
  } else if (scaling == "yarn") {
    stretch_as_yarn(rotary, settings, group, theta, defaults.yarn_truncates, builder.model());
  } else if (const Name older = {"", "rope.scale_linear"}; settings.has(older)) {
    stretch_linearly(rotary, settings.positive(older));
  }

  // GGUF stores Llama 3's scaling as a divisor for each frequency.
  if (const Name stored = {"", "rope_freqs.weight"}; builder.has_tensor(stored)) {
    const std::vector<float> divisors = builder.read(stored, {width / 2});
    for (size_t i = 0; i < width / 2; ++i) rotary.frequencies[i] /= divisors[i];
  }
  const RotaryColumns columns = builder.add_rotary(std::move(rotary));
  if (!defaults.sections.empty()) {
    builder.model().rotaries.back().axes =
        interleaved_axes(settings, anywhere("mrope_section", "rope.dimension_sections"),
                         defaults.sections, width / 2);
  }
  return columns;
}

}  // namespace lockstep
