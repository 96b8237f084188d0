// Engines and requests from settings by name, for the C and Python libraries.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "lockstep/encoder.h"
#include "lockstep/engine.h"

namespace lockstep {

using NamedSettings = std::vector<std::pair<std::string, std::string>>;

// In the order of FinishReason.
inline constexpr const char* kFinishNames[] = {"end_token", "stop_string", "max_tokens",
                                               "context_full", "cancelled"};

// Takes the engine flags, `parallel` and `chat-template`, and loads the weights.
Engine load_engine(std::string_view model, const NamedSettings& settings, LoadOptions load = {});

// Takes the sampling flags, `choice`, `logprobs`, `cache-salt`, `receipt` and `continues-prompt`.
void apply_settings(const NamedSettings& settings, Request& request);

// Takes the engine flags that apply to an encoder, and loads the weights.
Encoder load_encoder(std::string_view model, const NamedSettings& settings,
                     const LoadOptions& load);

// Takes the flags of `lockstep embed` or `lockstep rerank` that say how to encode.
EncodeOptions encode_options_of(const NamedSettings& settings, EncoderTask task);

}  // namespace lockstep
