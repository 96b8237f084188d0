// Telling drafters' checkpoints apart.
#include "models/drafters.h"

#include <algorithm>

namespace lockstep {

bool has_mtp_head(const Checkpoint& checkpoint) {
  return std::ranges::any_of(checkpoint.tensors, [](const auto& tensor) {
    const std::string& name = tensor.first;
    return name.starts_with("mtp.") || name.find(".nextn.") != name.npos;
  });
}

bool has_own_blocks(const Checkpoint& checkpoint) {
  return std::ranges::any_of(checkpoint.tensors, [](const auto& tensor) {
    const std::string& name = tensor.first;
    return !name.starts_with("mtp.") && name.find(".0.") != name.npos;
  });
}

std::optional<PublishedDrafter> published_drafter_for(const Model& target) {
  struct Family {
    std::string_view architecture;  // how its names start, in both formats
    size_t vocabulary;
    PublishedDrafter drafter;
  };
  constexpr Family kFamilies[] = {
      {"llama", 49152, {"HuggingFaceTB/SmolLM2-135M-Instruct", 143'000'000}},
      {"llama", 128256, {"meta-llama/Llama-3.2-1B-Instruct", 1'313'000'000}},
      {"qwen2", 151936, {"Qwen/Qwen2.5-0.5B-Instruct", 525'000'000}},
      {"qwen3", 151936, {"Qwen/Qwen3-0.6B", 634'000'000}},
      {"qwen3", 248320, {"Qwen/Qwen3.5-0.8B", 800'000'000}},
      {"gemma3", 262144, {"google/gemma-3-270m-it", 285'000'000}}};
  for (const Family& family : kFamilies) {
    if (target.architecture.starts_with(family.architecture) &&
        target.vocabulary == family.vocabulary)
      return family.drafter;
  }
  return std::nullopt;
}

bool is_block_drafter(const Checkpoint& checkpoint) {
  return checkpoint.tensors.contains("fc.weight") &&
         checkpoint.tensors.contains("hidden_norm.weight");
}

bool is_assistant(const Checkpoint& checkpoint) {
  const Metadata& settings = checkpoint.settings;
  return settings.has_text("general.architecture", "gemma4-assistant") ||
         settings.has_text("model_type", "gemma4_assistant") ||
         settings.has_text("model_type", "gemma4_unified_assistant");
}

bool is_only_drafter(const Checkpoint& checkpoint) {
  return is_assistant(checkpoint) || is_block_drafter(checkpoint) ||
         (has_mtp_head(checkpoint) && !has_own_blocks(checkpoint));
}

}  // namespace lockstep
