// A conversation, as a chat template sees it.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>

namespace lockstep {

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

}  // namespace lockstep
