// Declaring a command and its flags, and reading the command line.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "cli/outline.h"
#include "library/flags/flags.h"

namespace CLI {
class App;
}

namespace lockstep::cli {

// Wraps CLI11, which is slow to compile, so that only one file includes it.
class Command final : public Flags {
 public:
  explicit Command(CLI::App& program) : program_(program) {}

  // Comes before any flag. In the examples, the help shows a real hub id in place of MODEL.
  void describe(const std::string& name, const std::string& description,
                std::initializer_list<std::string_view> examples);

  // Returns the arguments for the flags to fill in. `body` gets them, and gives the exit code.
  template <class Arguments>
  Arguments& runs(int (*body)(const Arguments&)) {
    const auto arguments = std::make_shared<Arguments>();
    action_ = [=] { return body(*arguments); };
    return *arguments;
  }

  void group(const std::string& heading) override { group_ = heading; }
  void add(const std::string& flag, const std::string& value_name, const std::string& help,
           const Setter& set) override;
  void repeated(const std::string& flag, const std::string& value_name, const std::string& help,
                const Setter& add_one) override;
  void set_to(const std::string& flag, bool& target, bool value, const std::string& help) override;
  // A positional argument, or a flag that may not be given twice.
  void once(const std::string& name, std::optional<std::string>& target, const std::string& help);
  void required(const std::string& name, std::string& target, const std::string& value_name,
                const std::string& help);
  void model(std::string& target);
  // Any number of positional arguments.
  void several(const std::string& name, std::vector<std::string>& target, const std::string& help);

  // Rules for flags that have been declared.
  void require(const std::string& flag);
  void needs(const std::string& flag, const std::string& other);
  void excludes(const std::string& flag, std::initializer_list<const char*> others);
  // Either MODEL or `flag` is required. The flags under `flag`'s heading need it. It excludes those
  // under any other heading, and `others`.
  void instead_of_model(const std::string& flag, const std::vector<std::string>& others);

  // These two are about the whole program, for the commands that describe the others.
  [[nodiscard]] std::vector<CommandOutline> outline_of_program() const;
  // What --help prints for the command, or else for the program. Raises for an unknown command.
  [[nodiscard]] std::string help_for(const std::optional<std::string>& name) const;

  [[nodiscard]] bool was_chosen() const;
  [[nodiscard]] int run() const { return action_(); }

 private:
  CLI::App& program_;
  CLI::App* command_ = nullptr;
  std::string group_ = "Options";
  std::function<int()> action_;
};

// What --version prints.
std::string version_text();

// Runs the command that `words` name, or prints the help or the version. Returns the exit code.
int run_command_line(std::initializer_list<void (*)(Command&)> definitions, int count,
                     const char* const* words);

}  // namespace lockstep::cli
