// The files of `run --session` and `--save-as`.
#pragma once

#include "cli/input/turn.h"
#include "lockstep/engine.h"

namespace lockstep::cli {

class RunSession {
 public:
  // Raises, before a model is loaded, if the turns could not be saved.
  RunSession(const std::optional<std::string>& session_file,
             const std::optional<std::string>& save_as);

  [[nodiscard]] bool is_saved() const { return target_.has_value(); }
  // Only if is_saved().
  [[nodiscard]] const std::string& target() const { return *target_; }
  // If there is a file to continue, its conversation replaces the `messages` from the flags.
  void open(Engine& engine, std::vector<Turn>& messages) const;

 private:
  std::optional<std::string> source_;
  std::optional<std::string> target_;
};

}  // namespace lockstep::cli
