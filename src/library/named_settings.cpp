#include "library/named_settings.h"

#include "base/file.h"
#include "library/flags/flags.h"

namespace lockstep {

Engine load_engine(std::string_view model, const NamedSettings& settings, LoadOptions load) {
  constexpr size_t kMaxTemplateFileBytes = 16 << 20;
  EngineOptions options;
  NamedFlags flags;
  add_engine_flags(flags, options);
  add_parallel_flag(flags, options);
  flags.add("--chat-template", "", "", [&](const std::string& file) {
    load.chat_template = read_text_file(file, kMaxTemplateFileBytes);
  });
  for (const auto& [name, value] : settings) flags.set(name, value);
  Engine engine(model, options, load);
  engine.load();
  return engine;
}

void apply_settings(const NamedSettings& settings, Request& request) {
  NamedFlags flags;
  add_sampling_flags(flags, request.sampling, request.stop);
  flags.whole("--logprobs", request.top_logprobs, 0, kMaxTopLogprobs, "");
  flags.toggle("--continues-prompt", request.continues_prompt, "");
  flags.whole("--choice", request.sampling.choice, 0, UINT32_MAX, "");
  flags.toggle("--receipt", request.wants_receipt, "");
  flags.text("--cache-salt", request.cache_salt, "", "");
  for (const auto& [name, value] : settings) flags.set(name, value);
}

Encoder load_encoder(std::string_view model, const NamedSettings& settings,
                     const LoadOptions& load) {
  EngineOptions options;
  NamedFlags flags;
  add_encoder_flags(flags, options);
  for (const auto& [name, value] : settings) flags.set(name, value);
  Encoder encoder(model, options, load);
  encoder.load();
  return encoder;
}

EncodeOptions encode_options_of(const NamedSettings& settings, EncoderTask task) {
  EncodeOptions options;
  NamedFlags flags;
  add_encode_flags(flags, options, task);
  for (const auto& [name, value] : settings) flags.set(name, value);
  return options;
}

}  // namespace lockstep
