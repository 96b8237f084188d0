// Telling a chat's commands from its messages.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace lockstep::cli {

struct ChatCommand {
  std::string name;      // with its slash
  std::string argument;  // without white space at either end
};

// Nothing if `line` is a message, as "/no_think" and a path are. Raises kInvalidArgument, with a
// hint, if its first word is nearly one of `names`.
std::optional<ChatCommand> read_chat_command(std::string_view line,
                                             std::span<const std::string> names);

// The first word of `text`, which ends at any of `ends`, and the rest without outer white space.
ChatCommand split_first_word(std::string_view text, std::string_view ends = " \t\n");

// Removes the quotes, single, double or triple, from around all of `text`.
std::string without_outer_quotes(std::string_view text);

// The path that a user means by `word`, which may begin with "~/" or be quoted as for a shell.
std::string typed_path(std::string_view word);

}  // namespace lockstep::cli
