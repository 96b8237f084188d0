#include "formats/hub/model_id.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "base/platform/file.h"

namespace lockstep::hub {
namespace {

constexpr size_t kMaxNameBytes = 96;  // the hub's own limit
constexpr size_t kMaxPathBytes = 1024;
constexpr size_t kMaxComponentBytes = 255;

bool is_name_character(char c) {
  return is_ascii_letter(c) || is_ascii_digit(c) || c == '-' || c == '_' || c == '.';
}

// "--" separates the owner from the name in the cache, so neither may hold or border on it.
bool is_name(std::string_view name) {
  return !name.empty() && name.size() <= kMaxNameBytes &&
         std::all_of(name.begin(), name.end(), is_name_character) && !name.starts_with('.') &&
         !name.starts_with('-') && !name.ends_with('-') && name.find("--") == name.npos &&
         name.find("..") == name.npos;
}

bool has_only_names(std::string_view path, bool (*is_allowed)(std::string_view)) {
  if (path.size() > kMaxPathBytes) return false;
  for (;;) {
    const size_t slash = path.find('/');
    const std::string_view component = path.substr(0, slash);
    if (!is_allowed(component) || component.size() > kMaxComponentBytes) return false;
    if (slash == path.npos) return true;
    path.remove_prefix(slash + 1);
  }
}

// The text from `marker` to the next marker of either kind, or `fallback` without a marker.
std::string part_after(char marker, std::string_view model, std::string_view fallback) {
  const size_t start = model.find(marker);
  if (start == model.npos) return std::string(fallback);
  std::string_view part = model.substr(start + 1);
  part = part.substr(0, part.find_first_of("@:"));
  if (!is_contained_path(part) || model.rfind(marker) != start) {
    fail(ErrorKind::kInvalidArgument, "expected one {} after the '{}' in {}",
         marker == '@' ? "branch, tag or commit" : "GGUF type, such as Q8_0,", marker,
         excerpt(model));
  }
  return std::string(part);
}

}  // namespace

bool looks_like_path(std::string_view model) {
  const std::string name = lower_case(model.substr(0, model.find_first_of("@:")));
  return name.starts_with('.') || name.starts_with('/') || name.starts_with('~') ||
         name.ends_with('/') || name.ends_with(".gguf") || name.ends_with(".safetensors") ||
         (!name.empty() && std::count(name.begin(), name.end(), '/') != 1);
}

ModelId parse_model_id(std::string_view model) {
  const std::string_view repository = model.substr(0, model.find_first_of("@:"));
  const size_t slash = repository.find('/');
  if (slash == repository.npos || !is_name(repository.substr(0, slash)) ||
      !is_name(repository.substr(slash + 1))) {
    fail(ErrorKind::kInvalidArgument,
         "{} is neither an existing path nor a hub id such as owner/name or owner/name:Q8_0",
         excerpt(model));
  }
  return {std::string(repository), part_after('@', model, "main"), part_after(':', model, "")};
}

bool is_hash(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

bool is_contained_path(std::string_view path) { return has_only_names(path, is_plain_file_name); }

bool is_hub_path(std::string_view path) {
  return has_only_names(path, [](std::string_view name) {
    return !name.empty() && name != "." && name != ".." && name.find('\0') == name.npos;
  });
}

}  // namespace lockstep::hub
