#include "cli/input/models_file.h"

#include <set>

#include "base/error.h"
#include "base/json_field.h"
#include "base/json_value.h"
#include "cli/input/saved_json.h"

namespace lockstep::cli {
namespace {

// A list stands for a flag that is repeated.
std::vector<JsonField> values_of(const JsonField& given) {
  return given.is_list() || !given ? given.items() : std::vector{given};
}

ModelEntry read_entry(const std::string& name, const JsonField& given) {
  if (name.empty()) given.reject("a name that is not empty");
  if (given.is_text()) return {name, given.text(), {}, {}};
  ModelEntry entry = {name, given.object()["model"].text_or(name), {}, {}};
  for (const auto& [key, values] : given.members()) {
    if (key == "model") continue;
    for (const JsonField& value : values_of(values)) {
      if (key == "aliases" || key == "alias") {
        entry.aliases.push_back(value.text());
      } else {
        entry.settings.emplace_back(key, value.is_text() ? value.text() : value.json());
      }
    }
  }
  return entry;
}

}  // namespace

std::vector<ModelEntry> parse_models_file(std::string_view text) {
  // JSON lets a repeated key win quietly, which would lose a model that was copied and not renamed.
  std::set<std::string> names;
  const auto refuse_repeats = [&](JsonPath path, const Json& /*value*/) {
    if (path.size() == 2 && path[0] == "models" && path[1] && !names.insert(*path[1]).second)
      fail(ErrorKind::kInvalidArgument, "two models are called {}", excerpt(*path[1]));
    return true;
  };
  const JsonField file(parse_saved_json(text, 1, refuse_repeats));
  if (!member(file.value(), "models").is_object() || file.value().size() != 1) {
    fail(ErrorKind::kInvalidArgument,
         R"(expected only "models", with each model under its name, as in )"
         R"({{"models": {{"chat": {{"model": "owner/name", "quant": "q8_0"}}}}}})");
  }
  std::vector<ModelEntry> entries;
  for (const auto& [name, given] : file["models"].members())
    entries.push_back(read_entry(name, given));
  return entries;
}

}  // namespace lockstep::cli
