// `lockstep help`.
#include "cli/commands/commands.h"
#include "cli/terminal/output.h"

namespace lockstep::cli {
namespace {

struct HelpArguments {
  const Command* self = nullptr;
  std::optional<std::string> topic;
};

int print_help(const HelpArguments& arguments) {
  print(arguments.self->help_for(arguments.topic));
  return 0;
}

}  // namespace

void define_help(Command& command) {
  command.describe("help", "Show a command's flags and examples", {"lockstep help run"});
  HelpArguments& arguments = command.runs(print_help);
  arguments.self = &command;
  command.once("COMMAND", arguments.topic, "Without it: the list of commands");
}

}  // namespace lockstep::cli
