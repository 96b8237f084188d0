#include "cli/commands/run/chat.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "cli/commands/run/chat_settings.h"
#include "cli/input/chat_line.h"
#include "cli/terminal/line_editor.h"
#include "cli/terminal/output.h"

namespace lockstep::cli {
namespace {

class TerminalChat {
 public:
  TerminalChat(Conversation& conversation, std::vector<Image> images)
      : conversation_(conversation), images_(std::move(images)) {}

  void run() {
    notice(
        fmt::format("/help lists the commands, {}Ctrl-C stops an answer, and /bye leaves",
                    conversation_.engine().reads_images() ? "/image FILE adds a picture, " : ""));
    LineEditor editor;
    while (!is_over_) {
      const std::optional<std::string> line = editor.read_message();
      if (!line) return;
      try {
        if (!line->empty()) take(*line);
      } catch (const Error& error) {
        notice(error.what());  // the conversation so far is kept
      }
      // An error in an answer, such as a closed output, is not the user's to mend, so it ends the
      // chat.
      if (const std::optional<Question> question = std::exchange(ready_, {})) answer(*question);
    }
  }

 private:
  struct Entry {
    std::string_view name;
    std::string_view argument;  // empty if it takes none
    std::string_view help;      // empty for another name of the command before it
    void (TerminalChat::*act)(const std::string& argument);
  };

  static std::span<const Entry> commands() {
    using Self = TerminalChat;
    static constexpr Entry kCommands[] = {
        {"/help", "", "Show this list", &Self::help},
        {"/?", "", "", &Self::help},
        {"/set", "[NAME VALUE]", "Show the settings, or change one: /set temperature 0.8",
         &Self::set},
        {"/system", "[TEXT]", R"(Show or change the system message; "" removes it)", &Self::system},
        {"/retry", "", "Answer the last message again", &Self::retry},
        {"/model", "[MODEL]", "Show the model, or go on with another", &Self::model},
        {"/image", "FILE", "Add a picture to the next message", &Self::image},
        {"/save", "FILE", "Save the conversation, for `run --session FILE`", &Self::save},
        {"/clear", "", "Start over, with the same system message and settings", &Self::clear},
        {"/bye", "", "Leave, as /exit and Ctrl-D do", &Self::leave},
        {"/exit", "", "", &Self::leave}};
    return kCommands;
  }

  void take(const std::string& line) {
    std::vector<std::string> names;
    for (const Entry& entry : commands()) names.emplace_back(entry.name);
    const std::optional<ChatCommand> command = read_chat_command(line, names);
    if (!command) return ask({"user", line});
    const Entry& entry = *std::ranges::find(commands(), command->name, &Entry::name);
    if (entry.argument.empty() && !command->argument.empty() && entry.act != &TerminalChat::help) {
      fail(ErrorKind::kInvalidArgument,
           "{} takes nothing after it; to send the line to the model, put a space before it",
           entry.name);
    }
    (this->*entry.act)(command->argument);
  }

  void ask(Turn turn) {
    unanswered_ = turn;
    turn.images.insert(turn.images.end(), images_.begin(), images_.end());
    try {
      ready_ = conversation_.prepare(turn);
    } catch (const Error& error) {
      notice(error.what());
      if (error.kind() == ErrorKind::kLimit && conversation_.last_answer() != nullptr)
        advise_on_full_context();
      if (!images_.empty())
        notice("the pictures still go with your next message, unless /clear drops them");
      return;
    }
    unanswered_ = std::move(turn);
    images_.clear();
  }

  void answer(const Question& question) {
    const std::optional<std::string> replaced = std::exchange(retried_text_, {});
    const Result result = conversation_.answer(question);
    if (!result.tokens.empty()) unanswered_.reset();
    if (result.finish_reason == FinishReason::kContextFull) advise_on_full_context();
    if (replaced == result.text) explain_same_answer();
  }

  void advise_on_full_context() const {
    const EngineLimits limits = conversation_.engine().limits();
    const bool is_saved = conversation_.is_saved();
    notice(is_saved ? "to start over, leave and run again with a new --session"
                    : "/clear starts over, and /save FILE first keeps this conversation");
    if (limits.context_tokens >= limits.trained_tokens) {
      notice("to go on instead, choose a model with a longer context: /model MODEL");
      return;
    }
    notice(fmt::format("to go on instead, {}run again with --session FILE --ctx {}",
                       is_saved ? "" : "/save FILE and ",
                       std::min(2 * limits.context_tokens, limits.trained_tokens)));
  }

  void explain_same_answer() const {
    const SamplingOptions& sampling = conversation_.settings().sampling;
    const SamplingOptions defaults = conversation_.engine().default_sampling();
    if (sampling.temperature.value_or(defaults.temperature.value_or(0)) == 0) {
      notice("at temperature 0 the answer is always the same; try /set temperature 0.8");
    } else if (sampling.seed) {
      notice("with a seed the answer is always the same; try /set seed default");
    }
  }

  void help(const std::string& /*argument*/) {
    std::string text;
    for (const Entry& entry : commands()) {
      if (entry.help.empty()) continue;
      text +=
          fmt::format("  {:<19}{}\n", fmt::format("{} {}", entry.name, entry.argument), entry.help);
    }
    print_aside(text +
                "/set verbose shows each answer's speed. Ctrl-C stops an answer. A backslash\n"
                "continues a line, and a space before a command sends it to the model.\n");
  }

  void set(const std::string& change) {
    if (change.empty()) {
      print_aside(
          describe_settings(conversation_.settings(), conversation_.engine().default_sampling()));
      return;
    }
    conversation_.change_settings(with_setting(conversation_.settings(), change));
    notice("set " + change);
  }

  void system(const std::string& argument) {
    if (argument.empty()) {
      print_aside(conversation_.system().value_or("There is no system message.") + "\n");
      return;
    }
    const std::string text = without_outer_quotes(argument);
    conversation_.change_system(text.empty() ? std::nullopt : std::optional(text));
    notice(fmt::format("the system message is {}; the conversation stays",
                       text.empty() ? "removed" : "set"));
  }

  void retry(const std::string& /*argument*/) {
    if (unanswered_) return ask(*unanswered_);
    ready_ = conversation_.prepare_again();
    retried_text_ = conversation_.last_answer()->text;
  }

  void model(const std::string& name) {
    try {
      if (!name.empty()) conversation_.change_model(typed_path(name));
    } catch (const Error& error) {
      notice(error.what());
      notice(fmt::format("the chat goes on with {}", conversation_.model_name()));
      return;
    }
    notice(fmt::format("the model is {}", conversation_.model_name()));
  }

  void image(const std::string& path) {
    conversation_.require_vision();
    if (path.empty())
      fail(ErrorKind::kInvalidArgument, "/image needs a file, as in /image photo.jpg");
    const Image& added = images_.emplace_back(Image::from_file(typed_path(path)));
    notice(fmt::format("the picture of {} by {} goes with your next message", added.width(),
                       added.height()));
  }

  void save(const std::string& argument) {
    const auto [first, rest] = split_first_word(argument);
    const bool replaces = first == "--force";
    const std::string path = typed_path(replaces ? rest : argument);
    if (path.empty())
      fail(ErrorKind::kInvalidArgument, "/save needs a file, as in /save plans.session");
    if (conversation_.last_answer() == nullptr)
      fail(ErrorKind::kInvalidArgument, "there is no conversation to save yet");
    if (!replaces && is_present(path)) {
      fail(ErrorKind::kInvalidArgument,
           "{} exists; choose another name, or replace a saved conversation with /save --force {}",
           path, argument);
    }
    conversation_.save_copy(path);
    notice(fmt::format("saved; to go on later, add --session {} to `lockstep run {}`", path,
                       conversation_.model_name()));
  }

  void clear(const std::string& /*argument*/) {
    if (!images_.empty()) {
      notice("the pictures for the next message were dropped; the conversation stays");
    } else if (conversation_.is_saved()) {
      notice("a saved conversation is not cleared; start another with a new --session");
    } else {
      conversation_.clear();
      unanswered_.reset();
    }
    images_.clear();
  }

  void leave(const std::string& /*argument*/) { is_over_ = true; }

  Conversation& conversation_;
  std::vector<Image> images_;       // for the next message
  std::optional<Turn> unanswered_;  // the last message, if it was refused or stopped at once
  std::optional<Question> ready_;
  std::optional<std::string> retried_text_;  // the answer that `ready_` is to replace
  bool is_over_ = false;
};

}  // namespace

void hold_chat(Conversation& conversation, std::vector<Image> images) {
  TerminalChat(conversation, std::move(images)).run();
}

}  // namespace lockstep::cli
