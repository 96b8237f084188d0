// `lockstep completion`: prints a shell's completion script.
#include <sstream>

#include "base/ascii.h"
#include "cli/commands/commands.h"
#include "cli/commands/completion/scripts.h"
#include "cli/terminal/output.h"

namespace lockstep::cli {
namespace {

enum class Shell { kBash, kZsh, kFish };
constexpr std::string_view kShellNames[] = {"bash", "zsh", "fish"};

struct CompletionArguments {
  const Command* self = nullptr;
  Shell shell = Shell::kBash;
};

int print_completion(const CompletionArguments& arguments) {
  const std::vector<CommandOutline> commands = arguments.self->outline_of_program();
  if (arguments.shell == Shell::kBash) print(bash_script(commands));
  if (arguments.shell == Shell::kZsh) print(zsh_script(commands));
  if (arguments.shell == Shell::kFish) print(fish_script(commands));
  return 0;
}

}  // namespace

Candidates candidates_for(const OptionOutline& option, Outline commands) {
  Candidates candidates;
  const auto add_word = [&](const std::string& word) {
    candidates.words.append(candidates.words.empty() ? "" : " ").append(word);
  };
  // A positional argument that is any text says in its own name what it stands for.
  const bool is_named = !option.is_flag() && option.value_name == "TEXT";
  std::istringstream alternatives(is_named ? option.name : option.value_name);
  for (std::string word; std::getline(alternatives, word, '|');) {
    word = word.substr(0, word.find('['));  // as in cuda[:N]
    if (word == "COMMAND") {
      for (const CommandOutline& command : commands) add_word(command.name);
    }
    if (word == lower_case(word)) add_word(word);
    const bool is_any_model = word.starts_with("MODEL");
    candidates.models |= is_any_model || option.name.starts_with("MODEL");
    candidates.files |= is_any_model || word.find("FILE") != word.npos;
    candidates.folders |= word == "DIR";
  }
  return candidates;
}

void define_completion(Command& command) {
  command.describe("completion", "Print a script that completes commands, flags and models",
                   {"source <(lockstep completion bash)", "source <(lockstep completion zsh)",
                    "lockstep completion fish | source"});
  CompletionArguments& arguments = command.runs(print_completion);
  arguments.self = &command;
  command.choice<Shell>("SHELL", arguments.shell, kShellNames, "The shell to complete in");
  command.require("SHELL");
}

}  // namespace lockstep::cli
