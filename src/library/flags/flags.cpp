#include "library/flags/flags.h"

#include <algorithm>

#include "backend/cpu/isa.h"
#include "base/error.h"
#include "base/message_text.h"
#include "base/thread_pool.h"
#include "engine/sampling/fields.h"

namespace lockstep {
namespace {

bool parse_truth(std::string_view flag, const std::string& text) {
  constexpr std::string_view kTruths[] = {"false", "true", "0", "1"};
  return parse_choice(flag, text, kTruths) % 2 == 1;
}

}  // namespace

void NamedFlags::add(const std::string& flag, const std::string& /*value_name*/,
                     const std::string& /*help*/, const Setter& set) {
  setters_[flag.substr(2)] = set;
}

void NamedFlags::set_to(const std::string& flag, bool& target, bool value,
                        const std::string& help) {
  add(flag, "", help,
      [=, &target](const std::string& text) { target = parse_truth(flag, text) == value; });
}

void NamedFlags::set(std::string_view name, const std::string& value) const {
  std::string key(name.substr(name.starts_with("--") ? 2 : 0));
  std::replace(key.begin(), key.end(), '_', '-');
  if (const auto found = setters_.find(key); found != setters_.end()) return found->second(value);
  std::vector<std::string_view> names;
  names.reserve(setters_.size());
  for (const auto& [known, setter] : setters_) names.push_back(known);
  fail(ErrorKind::kInvalidArgument, "there is no setting {}; expected one of {}", excerpt(name),
       list_text(names));
}

void add_numeric_flags(Flags& flags, EngineOptions& options) {
  flags.group("Numeric settings, which change the logits");
  flags.choice<Quant>("--quant", options.quant, kQuantNames,
                      "Quantise the weights as they load [none]");
  flags.choice<KvType>("--kv", options.kv, kKvNames,
                       "The type of cached keys and values; int8 also speeds up attention [f16]");
  flags.choice<Activations>(
      "--activations", options.activations, kActivationNames,
      "What quantised weights are multiplied by; bf16 is int8 that also rounds "
      "float weights and their inputs [int8]");
}

void add_device_flags(Flags& flags, EngineOptions& options) {
  flags.text("--device", options.device, "cpu|cuda[:N,...]",
             "Where the model runs; NVIDIA GPUs give the CPU's answers. Their kernels have run on "
             "one real GPU, and the commands only under emulation [cpu]");
  flags.size(
      "--gpu-ram", options.gpu_bytes,
      "The memory to use of each GPU; what does not fit runs on the CPU [nearly all that is free]");
}

void add_encoder_flags(Flags& flags, EngineOptions& options) {
  add_numeric_flags(flags, options);
  flags.group("Engine settings, which never change a bit");
  add_device_flags(flags, options);
  flags.whole("--threads", options.threads, 1, kMaxThreads,
              "Threads [one for each core that is not far slower than the best]");
  flags.choice<Isa>("--isa", options.isa, kIsaNames, "Instruction set [the CPU's best]");
  flags.whole("--chunk", options.chunk_tokens, 1, kMaxChunkTokens, "Tokens in one step [512]");
  flags.whole("--ctx", options.context_tokens, 1, kMaxContextTokens,
              "Tokens in the context; it also chooses LongRoPE's factors, which do change Phi's "
              "logits [the model's]");
  flags.size("--weight-ram", options.weight_bytes,
             "Memory for weights; the rest run from their file, slowly [all, if they fit]");
}

void add_image_flags(Flags& flags, EngineOptions& options) {
  flags.group("Images");
  flags.text("--mmproj", options.mmproj, "FILE", "A GGUF model's vision tower [the one beside it]");
  flags.whole("--image-tokens", options.image_tokens, 1, kMaxContextTokens,
              "The most tokens for one image; fewer are faster and see less [the checkpoint's]");
}

void add_engine_flags(Flags& flags, EngineOptions& options) {
  add_image_flags(flags, options);
  add_encoder_flags(flags, options);
  flags.size("--cache-ram", options.cache_bytes,
             "Memory for keys, values and running state, as in 512M [from what is free]");
  flags.size("--snapshot-ram", options.snapshot_bytes,
             "Memory for snapshots of recurrent and windowed state [from what is free]");
  flags.set_to("--no-prefix-cache", options.prefix_cache, false,
               "Compute every prompt from its start");
  flags.text("--cache-dir", options.cache_folder, "DIR",
             "A folder that keeps state across restarts");
  flags.size("--cache-dir-size", options.cache_folder_bytes, "The most that it holds [20G]");
  flags.text("--cache-url", options.cache_url, "URL",
             "A Redis or Valkey server that shares state, as redis://HOST");
  flags.seconds("--cache-timeout", options.cache_timeout, "The longest wait for that server [2]");
  flags.add("--cache-expiry", "SECONDS", "How long it keeps what is not used [86400]",
            [&options](const std::string& text) {
              options.cache_expiry =
                  std::chrono::seconds(parse_whole("--cache-expiry", text, 1, INT32_MAX));
            });
  flags.text("--draft", options.draft, "auto|none|ngram|mtp|MODEL",
             "What guesses tokens ahead, for speed [auto]");
  flags.whole("--draft-depth", options.draft_depth, 0, kMaxDraftDepth,
              "Always guess this many [as many as pay]");
}

void add_encode_flags(Flags& flags, EncodeOptions& options, EncoderTask task) {
  const bool embeds = task == EncoderTask::kEmbed;
  flags.text("--prompt-name", options.prompt_name, "NAME",
             "One of the checkpoint's prompts, such as query or document [its default]");
  flags.text("--prompt", options.prompt, "TEXT",
             embeds ? "Your own, which goes before each text" : "Your own, or an instruction");
  flags.toggle("--truncate", options.truncates, "Cut short a text that is too long, and go on");
  if (!embeds) return;
  flags.whole("--dimensions", options.dimensions, 1, INT32_MAX,
              "Keep only the first N values of a vector [all]");
  flags.add("--normalize", "true|false", "Give vectors a length of 1 [as the checkpoint says]",
            [&options](const std::string& text) {
              options.normalises = parse_truth("--normalize", text);
            });
}

void add_parallel_flag(Flags& flags, EngineOptions& options) {
  flags.whole("--parallel", options.parallel, 1, kMaxParallel, "Requests that run at once [8]");
}

void add_sampling_flags(Flags& flags, SamplingOptions& sampling, StopOptions& stop) {
  flags.group("Sampling, by default as the checkpoint says");
  for (const SamplingField& field : kSamplingFields) {
    std::string flag = fmt::format("--{}", field.name);
    std::ranges::replace(flag, '_', '-');
    const std::string help(field.help);
    if (field.real) flags.real(flag, sampling.*field.real, help);
    if (field.count) flags.whole(flag, sampling.*field.count, 0, INT32_MAX, help);
  }
  flags.repeated("--logit-bias", "ID=X", "Add to a token's logit, or ban it with -inf",
                 [&sampling](const std::string& text) {
                   const auto [token, bias] = parse_logit_bias("--logit-bias", text);
                   sampling.logit_bias[token] = bias;
                 });
  flags.whole("--seed", sampling.seed, 0, UINT64_MAX,
              "The same seed gives the same tokens [random]");
  flags.whole("--max-tokens", stop.max_tokens, 0, kMaxContextTokens, "The longest answer");
  flags.repeated("--stop", "TEXT", "End the answer before this text",
                 [&stop](const std::string& text) { stop.strings.push_back(text); });
  flags.repeated("--stop-token-ids", "ID,...", "End the answer at any of these tokens",
                 [&stop](const std::string& text) {
                   for (const TokenId token : parse_tokens("--stop-token-ids", text))
                     stop.tokens.push_back(token);
                 });
  flags.toggle("--ignore-eos", stop.ignore_end_tokens, "Go on after the model's end token");
}

}  // namespace lockstep
