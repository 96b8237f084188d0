// Completion for zsh. The script may be sourced, or saved as _lockstep in a folder of $fpath.
#include <fmt/core.h>

#include "cli/commands/completion/scripts.h"

namespace lockstep::cli {
namespace {

constexpr std::string_view kZshScript = R"zsh(#compdef lockstep
# Written by `lockstep completion zsh`.

_lockstep_models() {{
  local -a names expl
  names=(${{(f)"$($program list --names 2>/dev/null)"}})
  _wanted models expl model compadd -a names
}}

_lockstep() {{
  local program=${{${{(Q)words[1]}}/#\~/$HOME}}
  if ((CURRENT == 2)); then
    local -a entries=({})
    if [[ $PREFIX == -* ]]; then entries=(--help --version); fi
    _describe command entries
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}

if [[ $funcstack[1] == _lockstep ]]; then _lockstep "$@"; else compdef _lockstep lockstep; fi
)zsh";

// For use between single quotes, where _arguments and _describe give `special` a meaning.
std::string zsh_escaped(std::string_view text, std::string_view special = "") {
  std::string escaped;
  for (const char c : text) {
    if (special.find(c) != special.npos) escaped += '\\';
    escaped += c == '\'' ? R"('\'')" : std::string(1, c);
  }
  return escaped;
}

std::string zsh_action(const Candidates& candidates) {
  std::string sources;
  if (!candidates.words.empty()) sources += " \"values:value:(" + candidates.words + ")\"";
  if (candidates.models) sources += " models:model:_lockstep_models";
  if (candidates.files) sources += " files:file:_files";
  if (candidates.folders) sources += " directories:folder:_directories";
  return sources.empty() ? " " : "{_alternative" + zsh_escaped(sources, ":") + "}";
}

std::string zsh_specification(const OptionOutline& option, Outline commands) {
  std::string value =
      fmt::format(":{}:{}", zsh_escaped(option.is_flag() ? option.value_name : option.name, ":"),
                  zsh_action(candidates_for(option, commands)));
  if (!option.is_flag()) return value;
  const bool is_switch = option.value_name.empty();
  // The star lets a flag be given again, as every flag may be.
  return fmt::format("*{}{}[{}]{}", option.name, is_switch ? "" : "=",
                     zsh_escaped(option.help, "[]\\"), is_switch ? "" : value);
}

}  // namespace

std::string zsh_script(Outline commands) {
  std::string entries, cases;
  for (const CommandOutline& command : commands) {
    entries += fmt::format("\n      '{}:{}'", command.name, zsh_escaped(command.description));
    cases += fmt::format("    {}) _arguments -S", command.name);
    for (const OptionOutline& option : command.options)
      cases += fmt::format(" \\\n      '{}'", zsh_specification(option, commands));
    cases += " ;;\n";
  }
  return fmt::format(kZshScript, entries, cases);
}

}  // namespace lockstep::cli
