// What to suggest for a flag or a command that does not exist: a misspelling of one that does, or
// another engine's name for it.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace lockstep::cli {

// Each returns a clause, as in "did you mean --ctx?", or nothing if there is no good guess.
// `flags` are the chosen command's, with their dashes, and the names of its positional arguments.
std::string suggest_flag(std::string_view typed, std::span<const std::string> flags);
std::string suggest_command(std::string_view typed, std::span<const std::string> commands);
// For a chat's commands, which have their slashes, and for the names that its /set takes.
std::string suggest_chat_command(std::string_view typed, std::span<const std::string> commands);
std::string suggest_setting(std::string_view typed, std::span<const std::string> settings);

}  // namespace lockstep::cli
