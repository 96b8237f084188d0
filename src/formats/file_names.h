// What the names of weight files say, on disk and on the hub.
#pragma once

#include <fmt/core.h>

#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

// As in "gptq_model-4bit-128g.safetensors".
inline bool is_autogptq_name(std::string_view name) {
  return name.starts_with("gptq_model-") && name.ends_with("g.safetensors");
}

// One file of a split GGUF model, as in "model-00002-of-00005.gguf".
struct SplitName {
  std::string stem;
  size_t part;  // from 1
  size_t count;

  [[nodiscard]] std::string of_part(size_t number) const {
    return fmt::format("{}-{:05}-of-{:05}.gguf", stem, number, count);
  }
};

// Nothing for a name of another form.
inline std::optional<SplitName> parse_split_name(std::string_view name) {
  constexpr std::string_view kEnding = "-#####-of-#####.gguf";
  if (name.size() < kEnding.size()) return std::nullopt;
  SplitName split = {std::string(name.substr(0, name.size() - kEnding.size())), 0, 0};
  for (size_t i = 0; i < kEnding.size(); ++i) {
    const char c = name[split.stem.size() + i];
    if (kEnding[i] == '#' ? c < '0' || c > '9' : c != kEnding[i]) return std::nullopt;
    size_t& number = i < kEnding.find("of") ? split.part : split.count;
    if (kEnding[i] == '#') number = 10 * number + static_cast<size_t>(c - '0');
  }
  if (split.part < 1 || split.part > split.count) return std::nullopt;
  return split;
}

// The name of a split model's first part. Any other name stays as it is.
inline std::string first_part_of(std::string_view name) {
  const std::optional<SplitName> split = parse_split_name(name);
  return split ? split->of_part(1) : std::string(name);
}

}  // namespace lockstep
