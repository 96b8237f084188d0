// The commands and their flags as plain data, from which the shells' completions are written.
#pragma once

#include <string>
#include <vector>

namespace lockstep::cli {

struct OptionOutline {
  std::string name;        // a flag with its dashes, or a positional argument
  std::string value_name;  // as in the help; empty for a switch
  std::string help;

  [[nodiscard]] bool is_flag() const { return name.starts_with('-'); }
};

struct CommandOutline {
  std::string name;
  std::string description;
  std::vector<OptionOutline> options;  // positional arguments are in their order
};

}  // namespace lockstep::cli
