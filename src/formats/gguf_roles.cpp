#include "formats/gguf_roles.h"

#include <algorithm>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "base/ascii.h"
#include "formats/file_names.h"

namespace lockstep {
namespace {

std::vector<std::string_view> words_of_path(std::string_view path, std::string_view separators) {
  std::vector<std::string_view> words;
  for (size_t start = 0; start < path.size();) {
    const size_t end = std::min(path.find_first_of(separators, start), path.size());
    words.push_back(path.substr(start, end - start));
    start = end + 1;
  }
  return words;
}

bool is_gguf_type_name(std::string_view word) {
  const std::string name = lower_case(word);
  for (const std::string_view family : {"q", "iq", "tq", "f", "bf", "fp", "mxfp", "nvfp"}) {
    if (name.starts_with(family) && is_ascii_digit(name[family.size()])) return true;
  }
  return false;
}

constexpr std::string_view kDrafterWords[] = {"mtp",     "eagle",  "eagle3",   "dflash",
                                              "dflash2", "dspark", "assistant"};

bool is_drafter_word(std::string_view word) { return std::ranges::count(kDrafterWords, word) > 0; }

std::string_view folder_of_path(std::string_view path) {
  return path.substr(0, path.rfind('/') + 1);
}

struct NameParts {
  std::vector<std::string> words;  // of the model's own name, in lower case
  std::string type;
};

NameParts parts_of_name(std::string_view path) {
  path.remove_prefix(folder_of_path(path).size());
  const std::optional<SplitName> split = parse_split_name(path);
  const std::string name = lower_case(split ? std::string_view(split->stem) : path);
  NameParts parts;
  for (const std::string_view group : words_of_path(name, "-. ")) {
    for (const std::string_view word : words_of_path(group, "_")) {
      // The rest of the group belongs to the type, as in Q4_K_M.
      if (is_gguf_type_name(word)) {
        parts.type = word;
        break;
      }
      if (!word.empty() && word != "gguf" && word != "mmproj" && word != "model" && word != "ud")
        parts.words.emplace_back(word);
    }
  }
  return parts;
}

// Towers are published in BF16, so that type holds them exactly and F16 may not. A name without a
// type is nearly always of 16 bits.
int precision_of_type(std::string_view type) {
  if (type.empty()) return 30;
  if (type.ends_with("32")) return 64;
  if (type.ends_with("16")) return type == "bf16" ? 33 : 32;
  return type[type.find_first_of("0123456789")] - '0';
}

// Publishers add words to a name for their mixes, so only its start tells one model from another.
bool begin_alike(const NameParts& first, const NameParts& second) {
  const auto start = [](const NameParts& name) {
    return std::span(name.words).first(std::min<size_t>(name.words.size(), 2));
  };
  return std::ranges::equal(start(first), start(second));
}

std::vector<std::string> paths_in_folder(std::string_view folder,
                                         std::span<const std::string> paths) {
  std::vector<std::string> inside;
  for (const std::string& path : paths) {
    // macOS leaves a file of attributes, such as ._model.gguf, beside each that it copies.
    if (folder_of_path(path) == folder && path[folder.size()] != '.') inside.push_back(path);
  }
  std::ranges::sort(inside);
  return inside;
}

TowerChoice choose_tower_in_folder(const NameParts& model, const std::vector<std::string>& paths) {
  TowerChoice choice;
  std::vector<NameParts> models;
  for (const std::string& path : paths) {
    if (is_tower_name(path) && lower_case(path).ends_with(".gguf") && first_part_of(path) == path)
      choice.candidates.push_back(path);
    if (gguf_role(path) == GgufRole::kModel) models.push_back(parts_of_name(path));
  }
  // How many words it has if all of them are the model's, and otherwise -1.
  const auto likeness = [&](const NameParts& tower) {
    const auto is_shared = [&](const std::string& word) {
      return std::ranges::count(model.words, word) > 0;
    };
    return std::ranges::all_of(tower.words, is_shared) ? static_cast<int>(tower.words.size()) : -1;
  };
  if (choice.candidates.empty()) return choice;
  const std::string& best = *std::ranges::max_element(choice.candidates, {}, [&](const auto& path) {
    const NameParts tower = parts_of_name(path);
    return std::tuple(likeness(tower), precision_of_type(tower.type));
  });
  const NameParts name = parts_of_name(best);
  const bool has_rival = std::ranges::any_of(choice.candidates, [&](const std::string& path) {
    const NameParts other = parts_of_name(path);
    return likeness(other) == likeness(name) && other.words != name.words;
  });
  const bool may_be_anothers = std::ranges::any_of(models, [&](const NameParts& other) {
    return name.words.empty() ? !begin_alike(model, other) : other.words != model.words;
  });
  if (!has_rival && (likeness(name) > 0 || !may_be_anothers)) choice.path = best;
  return choice;
}

}  // namespace

GgufRole gguf_role(std::string_view path) {
  const std::string lower = lower_case(path);
  if (!lower.ends_with(".gguf") || is_tower_name(path) || first_part_of(path) != path)
    return GgufRole::kOther;
  const std::string name = lower.substr(lower.rfind('/') + 1);
  // "model-imatrix-Q4_K_M.gguf" is a model that was quantised with one.
  const std::vector<std::string_view> words = words_of_path(name, "-._ ");
  if (name.starts_with("imatrix") ||
      (name.find("imatrix") != name.npos && std::ranges::none_of(words, is_gguf_type_name))) {
    return GgufRole::kOther;
  }
  // These are the prefixes that llama.cpp's converter gives.
  for (const std::string_view prefix : {"mtp-", "eagle3-", "dflash-"}) {
    if (name.starts_with(prefix)) return GgufRole::kDrafter;
  }
  return std::ranges::any_of(words_of_path(lower, "-._ /"), is_drafter_word)
             ? GgufRole::kModelOrDrafter
             : GgufRole::kModel;
}

bool is_tower_name(std::string_view path) {
  return lower_case(path).find("mmproj") != std::string::npos;
}

TowerChoice choose_tower(std::string_view model, std::span<const std::string> paths) {
  const NameParts name = parts_of_name(model);
  std::string_view folder = folder_of_path(model);
  TowerChoice choice = choose_tower_in_folder(name, paths_in_folder(folder, paths));
  if (!choice.candidates.empty() || folder.empty()) return choice;
  folder.remove_suffix(1);
  if (parts_of_name(folder).type.empty()) return choice;
  return choose_tower_in_folder(name, paths_in_folder(folder_of_path(folder), paths));
}

std::vector<std::string> gguf_models_among(std::vector<std::string> paths) {
  GgufRole best = GgufRole::kDrafter;
  for (const std::string& path : paths) best = std::min(best, gguf_role(path));
  std::erase_if(paths, [&](const std::string& path) { return gguf_role(path) != best; });
  const std::set<std::string> all(paths.begin(), paths.end());
  std::erase_if(paths, [&](const std::string& path) {
    const std::optional<SplitName> split = parse_split_name(path);
    return split && all.contains(split->stem + ".gguf");
  });
  return paths;
}

std::string_view gguf_type_in(std::string_view path) {
  constexpr std::string_view kDynamic = "UD-";  // Unsloth's mark for its own mixes
  std::string_view type;
  for (const std::string_view word : words_of_path(path, "-./ ")) {
    if (!is_gguf_type_name(word)) continue;
    const auto start = static_cast<size_t>(word.data() - path.data());
    const size_t mark = path.substr(0, start).ends_with(kDynamic) ? kDynamic.size() : 0;
    type = path.substr(start - mark, mark + word.size());
  }
  return type;
}

}  // namespace lockstep
