// The messages of `run`, the model that answers them, and their saving. A function that raises
// before an answer begins leaves the conversation as it was.
#pragma once

#include <memory>

#include "cli/commands/run/answers.h"
#include "cli/commands/run/receipt_file.h"
#include "cli/commands/run/run_session.h"

namespace lockstep::cli {

// A checked request, and its place in the conversation.
struct Question {
  Turn turn;
  size_t earlier_turns = 0;  // any after these give way to it once it has an answer
  Request request;
};

class Conversation {
 public:
  Conversation(const RunArguments& arguments, bool is_chat);

  void load() { model_->load(); }
  [[nodiscard]] const Engine& engine() const { return model_->engine(); }
  [[nodiscard]] const std::string& model_name() const { return model_->arguments().model; }
  // The old model stays until the new one has loaded and is known to take the conversation.
  void change_model(const std::string& name);
  // Raises the reason if the model cannot read images.
  void require_vision() const { static_cast<void>(engine().image_marker()); }

  [[nodiscard]] const RunSettings& settings() const { return settings_; }
  void change_settings(const RunSettings& settings);
  [[nodiscard]] std::optional<std::string> system() const;
  void change_system(const std::optional<std::string>& text);

  // Null before the first answer.
  [[nodiscard]] const Turn* last_answer() const;
  // Keeps the system message.
  void clear();

  [[nodiscard]] Question prepare(const Turn& turn) const;
  // The last question again, for an answer that replaces the last.
  [[nodiscard]] Question prepare_again() const;
  Result answer(const Question& question);

  // Whether each answer is saved, by --session or --save-as.
  [[nodiscard]] bool is_saved() const { return session_.is_saved(); }
  // Writes a file for --session. It replaces nothing but another such file.
  void save_copy(const std::string& path) const;

 private:
  [[nodiscard]] Request request_for(RunModel& model, std::span<const Turn> earlier,
                                    const Turn& turn) const;

  const RunArguments& arguments_;
  EngineOptions options_;
  RunSettings settings_;
  RunSession session_;
  ReceiptFile receipts_;
  std::unique_ptr<RunModel> model_;
  std::vector<Turn> messages_;
  Session computed_;  // the tokens and pictures of this model's last answer, without messages
};

}  // namespace lockstep::cli
