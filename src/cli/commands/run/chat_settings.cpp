#include "cli/commands/run/chat_settings.h"

#include <algorithm>
#include <map>

#include "base/ascii.h"
#include "base/error.h"
#include "cli/input/chat_line.h"
#include "cli/input/suggestions.h"
#include "engine/sampling/fields.h"

namespace lockstep::cli {
namespace {

// Collects flags under their names without the dashes.
class ChatFlags final : public Flags {
 public:
  struct Entry {
    std::string value_name;  // empty for a switch
    Setter set;
  };

  void add(const std::string& flag, const std::string& value_name, const std::string& /*help*/,
           const Setter& set) override {
    entries[flag.substr(2)] = {value_name, set};
  }
  void repeated(const std::string& flag, const std::string& value_name, const std::string& help,
                const Setter& add_one) override {
    add(flag, value_name, help, add_one);
  }
  void set_to(const std::string& flag, bool& target, bool value, const std::string& help) override {
    add(flag, "", help, [=, &target](const std::string& text) {
      constexpr std::string_view kStates[] = {"off", "on", "false", "true"};
      target = (text.empty() || parse_choice(flag.substr(2), text, kStates) % 2 == 1) == value;
    });
  }

  std::map<std::string, Entry> entries;
};

std::string setting_name(std::string_view typed) {
  std::string name = lower_case(typed.substr(typed.starts_with("--") ? 2 : 0));
  std::ranges::replace(name, '_', '-');
  return name;
}

[[noreturn]] void refuse_setting(const std::string& name, const ChatFlags& known) {
  EngineOptions unused;
  ChatFlags fixed;
  add_engine_flags(fixed, unused);
  const std::string flag = name == "num-ctx" ? "ctx" : name;  // Ollama's name
  if (fixed.entries.contains(flag)) {
    fail(ErrorKind::kInvalidArgument,
         "{0} is fixed when a chat starts; /save FILE, and run again with --session FILE --{0}",
         flag);
  }
  std::vector<std::string> names;
  names.reserve(known.entries.size());
  for (const auto& [each, entry] : known.entries) names.push_back(each);
  const std::string guess = suggest_setting(name, names);
  fail(ErrorKind::kInvalidArgument, "there is no setting {}; {}", excerpt(name),
       guess.empty() ? "/set alone lists them" : guess);
}

void reset_setting(RunSettings& settings, const std::string& name) {
  for (const SamplingField& field : kSamplingFields) {
    if (setting_name(field.name) != name) continue;
    if (field.real) (settings.sampling.*field.real).reset();
    if (field.count) (settings.sampling.*field.count).reset();
  }
  if (name == "logit-bias") settings.sampling.logit_bias.clear();
  if (name == "seed") settings.sampling.seed.reset();
  if (name == "max-tokens") settings.stop.max_tokens.reset();
  if (name == "stop") settings.stop.strings.clear();
  if (name == "stop-token-ids") settings.stop.tokens.clear();
  if (name == "ignore-eos") settings.stop.ignore_end_tokens = false;
  if (name == "verbose") settings.is_verbose = false;
  if (name == "wrap") settings.wraps = true;
}

template <class Number>
std::string setting_text(const std::optional<Number>& given,
                         const std::optional<Number>& by_default = {}) {
  if (given) return fmt::format("{}", *given);
  return by_default ? fmt::format("default ({})", *by_default) : "default";
}

}  // namespace

RunSettings with_setting(RunSettings settings, std::string_view change) {
  constexpr std::string_view kNameEnds = " \t\n=";
  ChatCommand words = split_first_word(change, kNameEnds);
  // Ollama's users write "/set parameter top_k 40".
  if (words.name == "parameter") words = split_first_word(words.argument, kNameEnds);
  const std::string name = setting_name(words.name);

  ChatFlags flags;
  add_sampling_flags(flags, settings.sampling, settings.stop);
  flags.toggle("--verbose", settings.is_verbose, "");
  flags.toggle("--wrap", settings.wraps, "");
  const auto found = flags.entries.find(name);
  if (found == flags.entries.end()) refuse_setting(name, flags);
  const auto& [value_name, set] = found->second;
  if (words.argument.empty() && !value_name.empty())
    fail(ErrorKind::kInvalidArgument, "expected /set {0} {1}, or /set {0} default", name,
         value_name);
  if (words.argument == "default") {
    reset_setting(settings, name);
  } else {
    set(without_outer_quotes(words.argument));
  }
  return settings;
}

std::string describe_settings(const RunSettings& settings, const SamplingOptions& defaults) {
  std::string text;
  const auto add = [&](std::string_view name, const std::string& value) {
    text += fmt::format("  {:<20}{}\n", setting_name(name), value.empty() ? "default" : value);
  };
  const SamplingOptions& sampling = settings.sampling;
  for (const SamplingField& field : kSamplingFields) {
    add(field.name, field.real ? setting_text(sampling.*field.real, defaults.*field.real)
                               : setting_text(sampling.*field.count, defaults.*field.count));
  }
  std::string biases, strings, tokens;
  for (const auto& [token, bias] : sampling.logit_bias)
    biases += fmt::format("{}={} ", static_cast<int32_t>(token), bias);
  for (const std::string& stop : settings.stop.strings) strings += excerpt(stop) + " ";
  for (const TokenId token : settings.stop.tokens)
    tokens += fmt::format("{} ", static_cast<int32_t>(token));
  add("logit-bias", biases);
  add("seed", setting_text(sampling.seed));
  add("max-tokens", setting_text(settings.stop.max_tokens));
  add("stop", strings);
  add("stop-token-ids", tokens);
  add("ignore-eos", settings.stop.ignore_end_tokens ? "on" : "off");
  add("verbose", settings.is_verbose ? "on" : "off");
  add("wrap", settings.wraps ? "on" : "off");
  return text;
}

}  // namespace lockstep::cli
