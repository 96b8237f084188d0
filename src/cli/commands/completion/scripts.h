// The completion scripts, one for each shell, and what they offer for a value.
#pragma once

#include <span>

#include "cli/outline.h"

namespace lockstep::cli {

using Outline = std::span<const CommandOutline>;

struct Candidates {
  std::string words;  // with a space between two
  bool models = false;
  bool files = false;
  bool folders = false;
};

// They follow from the value's name in the help, such as FILE or none|q8_0.
Candidates candidates_for(const OptionOutline& option, Outline commands);

std::string bash_script(Outline commands);
std::string zsh_script(Outline commands);
std::string fish_script(Outline commands);

}  // namespace lockstep::cli
