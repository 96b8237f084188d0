// Finds a model's chat templates and special tokens, in a checkpoint folder or a GGUF file.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

namespace lockstep {

class Metadata;

struct TemplateSources {
  std::optional<std::string> standard;                // the one named "default"
  std::optional<std::string> tool_use;                // preferred for a request with tools
  std::map<std::string, std::string> special_tokens;  // such as "bos_token", in valid UTF-8
};

// Without `with_templates`, only the special tokens are read.
TemplateSources read_template_sources(const std::filesystem::path& folder, bool with_templates);
TemplateSources read_template_sources(const Metadata& metadata, bool with_templates);

}  // namespace lockstep
