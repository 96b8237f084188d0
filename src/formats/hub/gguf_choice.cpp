#include "formats/hub/gguf_choice.h"

#include <algorithm>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "base/ascii.h"
#include "base/error.h"
#include "base/message_text.h"
#include "formats/file_names.h"
#include "formats/gguf_roles.h"

namespace lockstep::hub {
namespace {

using Paths = std::vector<std::string>;

// An underscore may come before a type but does not end one: Q4_K is not Q4_K_M.
constexpr std::string_view kWordEnds = "-./ ";
constexpr std::string_view kWordStarts = "-./ _";

bool has_word(std::string_view text, std::string_view word) {
  for (size_t start = text.find(word); start != text.npos; start = text.find(word, start + 1)) {
    const size_t end = start + word.size();
    if ((start == 0 || kWordStarts.find(text[start - 1]) != text.npos) &&
        (end == text.size() || kWordEnds.find(text[end]) != text.npos)) {
      return true;
    }
  }
  return false;
}

// Ollama's tag for "no particular type".
bool is_latest(const ModelId& id) { return lower_case(id.gguf_tag) == "latest"; }

// What an id can name. A split model is listed by its first part alone.
Paths gguf_paths(const ModelId& id, const Listing& listing) {
  Paths paths;
  for (const RemoteFile& file : listing) {
    if (lower_case(file.path).ends_with(".gguf") && !is_tower_name(file.path) &&
        first_part_of(file.path) == file.path &&
        (id.folder.empty() || file.path.starts_with(id.folder + '/'))) {
      paths.push_back(file.path);
    }
  }
  return paths;
}

std::string shortened_list(const Paths& items) {
  constexpr size_t kMaxShown = 40;
  const std::set<std::string_view> names(items.begin(), items.end());
  const std::vector all(names.begin(), names.end());
  if (all.size() <= kMaxShown) return list_text(all);
  return fmt::format("{} and {} more", list_text(std::span(all).first(kMaxShown)),
                     all.size() - kMaxShown);
}

// What a user would type to get each model: its type, or else all of its path.
std::string list_of_types(Paths paths) {
  for (std::string& path : paths) {
    if (const std::string type(gguf_type_in(path)); !type.empty()) path = type;
  }
  return shortened_list(paths);
}

// A file that stands alone is taken whatever its name, since only its header can settle what it is.
Paths likeliest_models(Paths paths) {
  return paths.size() == 1 ? paths : gguf_models_among(std::move(paths));
}

Paths models_with_tag(Paths paths, const std::string& tag) {
  const std::string first_part = first_part_of(tag);
  if (std::ranges::find(paths, first_part) != paths.end()) return {first_part};
  const std::string word = lower_case(first_part);
  std::erase_if(paths, [&](const std::string& path) { return !has_word(lower_case(path), word); });
  paths = likeliest_models(std::move(paths));
  // Q4_K_M means Unsloth's UD-Q4_K_M only where there is no plain one.
  const auto is_mix = [](const std::string& path) { return gguf_type_in(path).starts_with("UD-"); };
  if (!std::ranges::all_of(paths, is_mix)) std::erase_if(paths, is_mix);
  return paths;
}

std::string default_model(const ModelId& id, const Paths& models) {
  if (models.size() == 1) return models.front();
  for (const char* type : {"Q4_K_M", "Q8_0"}) {
    const Paths matches = models_with_tag(models, type);
    if (matches.empty()) continue;
    if (matches.size() == 1) return matches.front();
    fail(ErrorKind::kInvalidArgument,
         "{0} has several files of type {1}; choose another as {0}:TYPE, or one as {0}:FILE from "
         "{2}",
         id.repository, type, shortened_list(matches));
  }
  fail(ErrorKind::kInvalidArgument,
       "{0} has several GGUF files, but no Q4_K_M or Q8_0; choose one as {0}:TYPE from {1}",
       id.repository, list_of_types(models));
}

[[noreturn]] void refuse_no_gguf(const ModelId& id) {
  if (!id.folder.empty()) {
    fail(ErrorKind::kNotFound,
         "{0} has no GGUF model in {1}, and safetensors are read only from the top folder; try {0}",
         id.repository, excerpt(id.folder));
  }
  if (id.gguf_tag.empty() || is_latest(id))
    fail(ErrorKind::kNotFound, "none of the GGUF files of {} is a model", id.repository);
  fail(ErrorKind::kNotFound,
       "{} has no GGUF files; leave out ':{}', or name a repository that has them", id.repository,
       id.gguf_tag);
}

}  // namespace

bool means_gguf(const ModelId& id, const Listing& listing, bool has_safetensors) {
  if (!id.folder.empty() || (!id.gguf_tag.empty() && !is_latest(id))) return true;
  const Paths paths = gguf_paths(id, listing);
  if (!has_safetensors) return !paths.empty();
  return is_latest(id) && std::ranges::any_of(paths, [](const std::string& path) {
           return gguf_role(path) < GgufRole::kDrafter;
         });
}

GgufChoice choose_gguf(const ModelId& id, const Listing& listing) {
  const Paths paths = gguf_paths(id, listing);
  const Paths matches = id.gguf_tag.empty() ? Paths() : models_with_tag(paths, id.gguf_tag);
  if (matches.size() == 1) {
    // A type that only a drafter has is what --draft may want, but a user after the model is told.
    const std::string& path = matches.front();
    return {path, gguf_role(path) == GgufRole::kDrafter && !gguf_type_in(id.gguf_tag).empty() &&
                      !id.gguf_tag.ends_with(".gguf")};
  }
  if (matches.size() > 1) {
    fail(ErrorKind::kInvalidArgument, "{} matches several files; choose one as {}:FILE from {}",
         excerpt(id.gguf_tag), id.repository, shortened_list(matches));
  }
  if (is_tower_name(id.gguf_tag)) {
    fail(ErrorKind::kUnsupported, "{} is a vision tower, which is fetched with its model; try {}",
         excerpt(id.gguf_tag), id.repository);
  }
  const Paths models = likeliest_models(paths);
  if (models.empty()) refuse_no_gguf(id);
  if (!id.gguf_tag.empty() && !is_latest(id)) {
    fail(ErrorKind::kNotFound, "{} has no GGUF file of type {}; it has {}", id.repository,
         excerpt(id.gguf_tag), list_of_types(models));
  }
  return {default_model(id, models), paths.size() > 1 || is_latest(id)};
}

}  // namespace lockstep::hub
