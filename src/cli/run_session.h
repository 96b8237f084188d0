// The files of `run --session` and `--save-as`.
#pragma once

#include "cli/arguments.h"
#include "lockstep/engine.h"

namespace lockstep::cli {

class RunSession {
 public:
  // Raises, before a model is loaded, if the turns could not be saved.
  explicit RunSession(const RunArguments& arguments);

  [[nodiscard]] bool is_saved() const { return target_.has_value(); }
  // Replaces `messages`, which are those that the flags give, if there is a file to go on from.
  void open(Engine& engine, std::vector<ChatMessage>& messages) const;
  void save(Engine& engine, std::span<const ChatMessage> messages, std::span<const TokenId> prompt,
            std::span<const TokenId> output) const;

 private:
  std::optional<std::string> source_;
  std::optional<std::string> target_;
};

}  // namespace lockstep::cli
