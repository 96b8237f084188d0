// A model's chat template: turns a conversation into the prompt that the model was trained on.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "text/marked_text.h"

namespace lockstep {

class Metadata;
struct TemplateSources;

struct ChatMessage {
  std::string role;
  std::string content;
};

struct ChatRequest {
  std::string messages_json;   // a list in the shape that OpenAI and transformers use
  std::string tools_json;      // a list, or empty for none
  std::string variables_json;  // an object such as {"enable_thinking": false}, or empty for none
  bool add_generation_prompt = true;
  // Pins `strftime_now`, read as UTC. Without it, templates see the local clock.
  std::optional<std::chrono::sys_seconds> now;
};

// The `messages_json` of plain messages. Raises kInvalidArgument for invalid UTF-8.
std::string messages_to_json(std::span<const ChatMessage> messages);

// Immutable, so any number of threads may render at once.
class ChatTemplate {
 public:
  // Both give nothing for a model without a template. `override_source` replaces the model's
  // template and keeps its `bos_token` and the like. A template that does not parse raises here.
  static std::optional<ChatTemplate> from_folder(const std::filesystem::path& folder,
                                                 std::optional<std::string> override_source);
  static std::optional<ChatTemplate> from_gguf(const Metadata& metadata,
                                               std::optional<std::string> override_source);

  // Every string of the request is marked literal, apart from the standard roles. Raises
  // kInvalidArgument for a malformed request or one that the template refuses, and kLimit.
  [[nodiscard]] MarkedText render(const ChatRequest& request) const;

 private:
  struct Compiled;

  static std::optional<ChatTemplate> compile(TemplateSources sources,
                                             std::optional<std::string> override_source);
  explicit ChatTemplate(std::shared_ptr<const Compiled> compiled)
      : compiled_(std::move(compiled)) {}

  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace lockstep
