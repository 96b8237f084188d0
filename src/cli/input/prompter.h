// Turns text, tokens and messages into requests, as the flags say.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/input/turn.h"
#include "lockstep/engine.h"

namespace lockstep::cli {

// The requests that it returns have only a prompt, its images and a format.
struct Prompter {
  Engine& engine;
  bool is_raw = false;  // text is continued, with no chat template
  std::optional<std::string> system;
  std::string schema;     // empty for free text
  std::string variables;  // the template's, as a JSON object
  std::optional<std::chrono::sys_seconds> date;
  std::optional<std::string> model_system;  // a Modelfile's, for a conversation that has none

  [[nodiscard]] std::optional<std::string> system_in_force() const {
    return system || is_raw ? system : model_system;
  }
  // That message, if there is one.
  [[nodiscard]] std::vector<Turn> opening() const;

  // Without a template, the prompt is all of the turns, joined.
  [[nodiscard]] Request for_turns(std::span<const Turn> turns) const;
  [[nodiscard]] Request for_tokens(std::vector<TokenId> tokens) const;
  [[nodiscard]] Request for_messages(std::string messages_json, bool has_pictures) const;
};

}  // namespace lockstep::cli
