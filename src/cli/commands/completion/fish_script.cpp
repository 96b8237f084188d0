// Completion for fish.
#include <fmt/core.h>

#include "cli/commands/completion/scripts.h"

namespace lockstep::cli {
namespace {

constexpr std::string_view kFishPreamble = R"fish(# Written by `lockstep completion fish`.

function __lockstep_models
    set -l program (commandline -opc)[1]
    set program (string replace -r '^~' $HOME -- $program)
    command -q $program; and command $program list --names 2>/dev/null
end

function __lockstep_uses -a name
    set -l words (commandline -opc)
    test "$words[2]" = "$name"
end

# Whether the cursor is at this positional argument of this command.
function __lockstep_is_at -a name position
    __lockstep_uses $name; or return
    set -l valued __lockstep_valued_$name
    set -l count 0
    set -l is_value false
    for word in (commandline -opc)[3..-1]
        if $is_value
            set is_value false
        else if contains -- $word $$valued
            set is_value true
        else if not string match -qr -- '^-.' $word
            set count (math $count + 1)
        end
    end
    not $is_value; and test $count = $position
end

complete -c lockstep -e
complete -c lockstep -f
complete -c lockstep -n '__lockstep_uses ""' -l help
complete -c lockstep -n '__lockstep_uses ""' -l version
)fish";

std::string fish_quoted(std::string_view text) {
  std::string quoted = "'";
  for (const char c : text) quoted.append(c == '\'' || c == '\\' ? "\\" : "").push_back(c);
  return quoted + "'";
}

std::string fish_values(const Candidates& candidates) {
  const std::string words = candidates.words + (candidates.models ? " (__lockstep_models)" : "") +
                            (candidates.folders ? " (__fish_complete_directories)" : "");
  return (candidates.files ? " -F" : " -f") + (words.empty() ? "" : " -a " + fish_quoted(words));
}

}  // namespace

std::string fish_script(Outline commands) {
  std::string script(kFishPreamble);
  const auto add = [&](const std::string& condition, const std::string& rest) {
    script += fmt::format("complete -c lockstep -n '__lockstep_{}'{}\n", condition, rest);
  };
  for (const CommandOutline& command : commands) {
    script += '\n';
    add(R"(uses "")", fmt::format(" -a {} -d {}", command.name, fish_quoted(command.description)));
    std::string valued;
    size_t position = 0;
    for (const OptionOutline& option : command.options) {
      const std::string values = fish_values(candidates_for(option, commands));
      if (!option.is_flag()) {
        add(fmt::format("is_at {} {}", command.name, position++), values);
        continue;
      }
      const bool is_switch = option.value_name.empty();
      if (!is_switch) valued += " " + option.name;
      add("uses " + command.name,
          fmt::format(" -l {}{} -d {}", option.name.substr(2), is_switch ? "" : " -r" + values,
                      fish_quoted(option.help)));
    }
    script += fmt::format("set -g __lockstep_valued_{}{}\n", command.name, valued);
  }
  return script;
}

}  // namespace lockstep::cli
