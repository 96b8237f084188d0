#include "cli/command.h"

#include <CLI/CLI.hpp>

#include <algorithm>
#include <deque>
#include <span>
#include <sstream>

#include "base/error.h"
#include "base/message_text.h"
#include "cli/input/suggestions.h"
#include "cli/terminal/output.h"
#include "numerics/constants.h"

namespace lockstep::cli {
namespace {

std::vector<std::string> flags_of(const CLI::App& command) {
  std::vector<std::string> names;
  for (const CLI::Option* option : command.get_options()) names.push_back(option->get_name());
  return names;
}

std::string explain_flag(const CLI::App& app, const std::string& word) {
  const std::string problem = "there is no flag " + excerpt(word);
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  if (chosen.empty() || std::ranges::count(app.remaining(), word) > 0)
    return problem + " here; a command such as `run` comes first, and then its flags";
  if (word.substr(0, word.find('=')).find(' ') != word.npos)
    return problem + "; put -- before an argument that begins with a dash";
  std::vector<std::string> owners;
  for (const CLI::App* command : app.get_subcommands({})) {
    if (command->get_option_no_throw(word.substr(0, word.find('='))) != nullptr)
      owners.push_back(fmt::format("`{}`", command->get_name()));
  }
  const std::string guess = suggest_flag(word, flags_of(*chosen[0]));
  return problem + (owners.empty() ? "" : " here, only in " + list_text(owners)) +
         (guess.empty() ? "" : "; " + guess);
}

std::string explain_command(const CLI::App& app, const std::string& word) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  const std::string guess = suggest_command(word, names);
  return "there is no command " + excerpt(word) + (guess.empty() ? "" : "; " + guess);
}

// An unknown flag comes before other problems, since it usually causes them: its value is taken
// for an argument, or the flag that was meant is missing.
std::string explain(const CLI::App& app, const CLI::ParseError& error) {
  std::vector<std::string> extras = app.remaining(true);
  std::erase(extras, "--");
  if (!extras.empty() && !extras[0].starts_with('-') && app.get_subcommands().empty())
    return explain_command(app, extras[0]);
  for (const std::string& word : extras) {
    if (word.starts_with('-') && word.find_first_not_of("-0123456789.") != word.npos)
      return explain_flag(app, word);
  }
  std::string message = error.what();
  if (error.get_name() == "ArgumentMismatch" && message.ends_with(" missing")) {
    return message.substr(0, message.find(':')) + " needs a value";
  }
  if (dynamic_cast<const CLI::ExtrasError*>(&error) == nullptr || extras.empty()) return message;
  return excerpt(extras[0]) + " is one argument too many; put text with spaces in quotes";
}

[[noreturn]] void refuse_command_line(const CLI::App& app, const std::string& problem) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  fail(ErrorKind::kInvalidArgument, "{}{} `lockstep {}--help`", problem,
       problem.ends_with('?') ? " See" : "; see",
       chosen.empty() ? "" : chosen[0]->get_name() + " ");
}

}  // namespace

void Command::describe(const std::string& name, const std::string& description,
                       std::initializer_list<std::string_view> examples) {
  std::string footer = "Examples:";
  for (const std::string_view example : examples) footer += fmt::format("\n  {}", example);
  footer = CLI::detail::find_and_replace(footer, "MODEL", "HuggingFaceTB/SmolLM2-360M-Instruct");
  command_ = program_.add_subcommand(name, description)->footer(footer)->group("Commands");
}

void Command::add(const std::string& flag, const std::string& value_name, const std::string& help,
                  const Setter& set) {
  command_->add_option_function<std::string>(flag, set, help)
      ->type_name(value_name)
      ->group(group_)
      ->take_last();
}

void Command::repeated(const std::string& flag, const std::string& value_name,
                       const std::string& help, const Setter& add_one) {
  add(flag, value_name, help + "; may be repeated", add_one);
  command_->get_option(flag)->trigger_on_parse();
}

void Command::set_to(const std::string& flag, bool& target, bool value, const std::string& help) {
  const auto set = [&target, value](int64_t count) { target = (count > 0) == value; };
  const auto check = [flag](const std::string& text) {
    if (bool is_on = false; !CLI::detail::lexical_cast(text, is_on))
      throw CLI::ConversionError(flag, std::vector{text});
  };
  command_->add_flag_function(flag, set, help)->group(group_)->each(check);
}

void Command::once(const std::string& name, std::optional<std::string>& target,
                   const std::string& help) {
  const auto set = [&target](const std::string& text) { target = text; };
  command_->add_option_function<std::string>(name, set, help);
}

void Command::required(const std::string& name, std::string& target, const std::string& value_name,
                       const std::string& help) {
  command_->add_option(name, target, help)->type_name(value_name)->required();
}

void Command::model(std::string& target) {
  required("MODEL", target, "TEXT",
           "A GGUF file, a checkpoint's folder, or a hub id or address: owner/name[:Q4_K_M]");
}

void Command::several(const std::string& name, std::vector<std::string>& target,
                      const std::string& help) {
  command_->add_option(name, target, help)->type_name("TEXT");
}

void Command::require(const std::string& flag) { command_->get_option(flag)->required(); }

void Command::needs(const std::string& flag, const std::string& other) {
  command_->get_option(flag)->needs(other);
}

void Command::excludes(const std::string& flag, std::initializer_list<const char*> others) {
  for (const char* other : others) command_->get_option(flag)->excludes(other);
}

void Command::instead_of_model(const std::string& flag, const std::vector<std::string>& others) {
  const CLI::Option* model = command_->get_option("MODEL")->required(false);
  command_->parse_complete_callback([this, model, flag, others] {
    const CLI::Option* instead = command_->get_option(flag);
    if (instead->empty() && model->empty()) throw CLI::RequiredError("MODEL or " + flag);
    for (const CLI::Option* option : command_->get_options()) {
      if (option->empty()) continue;
      if (option->get_group() == instead->get_group()) {
        if (instead->empty()) throw CLI::RequiresError(option->get_name(), flag);
      } else if (option == model || option->get_group() != model->get_group() ||
                 std::ranges::count(others, option->get_name()) > 0) {
        if (!instead->empty()) throw CLI::ExcludesError(flag, option->get_name());
      }
    }
  });
}

std::vector<CommandOutline> Command::outline_of_program() const {
  std::vector<CommandOutline> outline;
  for (const CLI::App* command : program_.get_subcommands({})) {
    outline.push_back({command->get_name(), command->get_description(), {}});
    for (const CLI::Option* option : command->get_options()) {
      const bool is_switch = option->get_items_expected_max() == 0;
      outline.back().options.push_back({option->get_name(),
                                        is_switch ? "" : option->get_type_name(),
                                        option->get_description()});
    }
  }
  return outline;
}

std::string Command::help_for(const std::optional<std::string>& name) const {
  program_.clear();  // or else CLI11 gives the help of the command that is running
  if (!name) return program_.help();
  for (const CLI::App* command : program_.get_subcommands({})) {
    if (command->get_name() == *name) return command->help(program_.get_name());
  }
  refuse_command_line(program_, explain_command(program_, *name));
}

bool Command::was_chosen() const { return command_->parsed(); }

std::string version_text() {
  return fmt::format("lockstep {} (numerics {})", LOCKSTEP_VERSION, kNumericsVersion);
}

int run_command_line(std::initializer_list<void (*)(Command&)> definitions, int count,
                     const char* const* words) {
  CLI::App app("Runs language models on CPUs, with the same bits on every path.", "lockstep");
  app.allow_windows_style_options(false);  // which would take a prompt such as "/help" for a flag
  app.set_version_flag("--version", version_text());
  app.require_subcommand(0, 1);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  std::deque<Command> commands;
  for (const auto define : definitions) define(commands.emplace_back(app));
  app.footer(app.get_subcommand("run")->get_footer() + "\n  lockstep run --help");
  try {
    app.parse(count, words);
    if (app.get_subcommands().empty()) throw CLI::CallForHelp();
  } catch (const CLI::Success& request) {
    // CLI11 reads llama.cpp's -hf as -h and -f.
    for (const std::string_view word : std::span(words, count)) {
      if (word.starts_with("-hf")) refuse_command_line(app, explain_flag(app, std::string(word)));
    }
    std::ostringstream help;
    app.exit(request, help);
    print(help.str());
    return 0;
  } catch (const CLI::ParseError& error) {
    refuse_command_line(app, explain(app, error));
  }
  return std::ranges::find_if(commands, &Command::was_chosen)->run();
}

}  // namespace lockstep::cli
