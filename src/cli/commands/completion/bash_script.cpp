// Completion for bash. It needs nothing from the bash-completion package.
#include <fmt/core.h>

#include "cli/commands/completion/scripts.h"

namespace lockstep::cli {
namespace {

constexpr std::string_view kBashFunction = R"bash(
_lockstep() {
  # Bash splits words at colons and equals signs, so join those that touch in the line.
  local words=() line=${COMP_LINE:0:COMP_POINT} word i
  for ((i = 0; i <= COMP_CWORD; i++)); do
    if [[ $i == 0 || $line == [[:space:]]* ]]; then words+=(""); fi
    line=${line#"${line%%[![:space:]]*}"}
    word=${COMP_WORDS[i]}
    if ((i == COMP_CWORD)); then word=$line; fi
    words[-1]+=$word
    line=${line#"$word"}
  done

  local current=${words[-1]} command="" slot="" position=0 choices="" sources=""
  if ((${#words[@]} > 2)); then command=${words[1]}; fi
  for ((i = 2; i < ${#words[@]} - 1; i++)); do
    if [[ $slot ]]; then
      slot=""
    elif [[ ${words[i]} != -?* ]]; then
      position=$((position + 1))
    elif _lockstep_offers "$command ${words[i]}"; then
      slot=${words[i]}
    fi
  done
  if [[ ! $slot && $current == --*=* ]]; then
    slot=${current%%=*} current=${current#*=}
  elif [[ ! $slot && $current == -* ]]; then
    slot=flags
  fi
  choices="" sources=""
  _lockstep_offers "$command ${slot:-$position}"

  local candidates=()
  read -ra candidates <<<"$choices"
  if [[ $sources == *models* ]]; then
    mapfile -t -O "${#candidates[@]}" candidates < <("${1/#\~/$HOME}" list --names 2>/dev/null)
  fi
  # Bash replaces only what follows the last colon, which it passes as $2.
  local kept=${current%"$2"}
  COMPREPLY=()
  for word in "${candidates[@]}"; do
    if [[ $word != "$current"* ]]; then continue; fi
    printf -v word %q "${word#"$kept"}"
    COMPREPLY+=("$word")
  done
  if [[ $sources == *files* ]]; then compopt -o default; fi
  if [[ $sources == *folders* ]]; then compopt -o dirnames; fi
  return 0
}

complete -F _lockstep lockstep
)bash";

std::string bash_case(const std::string& command, const std::string& slot,
                      const Candidates& candidates) {
  return fmt::format("    '{} {}') choices='{}' sources='{}{}{}' ;;\n", command, slot,
                     candidates.words, candidates.models ? "models," : "",
                     candidates.files ? "files" : "", candidates.folders ? "folders" : "");
}

}  // namespace

std::string bash_script(Outline commands) {
  std::string cases = bash_case("", "0", candidates_for({"COMMAND", "COMMAND"}, commands)) +
                      bash_case("", "flags", {"--help --version"});
  for (const CommandOutline& command : commands) {
    Candidates flags;
    size_t position = 0;
    for (const OptionOutline& option : command.options) {
      if (option.is_flag()) flags.words += option.name + " ";
      if (option.value_name.empty()) continue;
      cases += bash_case(command.name, option.is_flag() ? option.name : std::to_string(position++),
                         candidates_for(option, commands));
    }
    cases += bash_case(command.name, "flags", flags);
  }
  return fmt::format(R"(# Written by `lockstep completion bash`.

# Takes a command, and a flag or a position. Fails for a flag that has no value.
_lockstep_offers() {{
  case $1 in
{}    *) return 1 ;;
  esac
}}
{})",
                     cases, kBashFunction);
}

}  // namespace lockstep::cli
