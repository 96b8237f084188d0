// The file of `serve --config`, which names models and gives each its aliases and settings.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lockstep::cli {

struct ModelEntry {
  std::string name;
  std::string model;  // as MODEL on the command line
  std::vector<std::string> aliases;
  std::vector<std::pair<std::string, std::string>> settings;  // flags' names and values, in order
};

// Raises an Error that names the cause and the place.
std::vector<ModelEntry> parse_models_file(std::string_view text);

}  // namespace lockstep::cli
