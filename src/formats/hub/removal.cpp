#include "formats/hub/removal.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "base/ascii.h"
#include "base/error.h"
#include "base/platform/system.h"
#include "formats/file_names.h"
#include "formats/gguf_roles.h"
#include "formats/hub/address.h"
#include "formats/hub/cache.h"
#include "formats/hub/gguf_choice.h"
#include "formats/hub/settings.h"

namespace lockstep {
namespace hub {
namespace {

namespace fs = std::filesystem;

bool is_link(const fs::path& path) {
  std::error_code error;
  return fs::is_symlink(path, error);
}

// Empty for a path that leads nowhere.
fs::path real_path(const fs::path& path) {
  std::error_code error;
  return fs::canonical(path, error);
}

// The files and links at or below `root`. No link is followed, and nor is `root` if it is one.
std::vector<fs::path> leaves_under(const fs::path& root) {
  std::error_code error;
  if (!fs::is_directory(fs::symlink_status(root, error)))
    return is_present(root) ? std::vector{root} : std::vector<fs::path>();
  std::vector<fs::path> leaves;
  // An unreadable folder may hide a user of a blob, so it is an error.
  for (fs::recursive_directory_iterator entry(root, error), end; !error && entry != end;
       entry.increment(error)) {
    if (!fs::is_directory(entry->symlink_status(error))) leaves.push_back(entry->path());
  }
  if (error) fail_system(error, "list", root.string());
  std::ranges::sort(leaves);
  return leaves;
}

// For finding a blob's users, which count even in a folder that is a link.
std::vector<fs::path> leaves_inside(const fs::path& folder) { return leaves_under(folder / ""); }

// What a link names, which may be another link. Empty if `path` is not a link.
fs::path first_target(const fs::path& path) {
  std::error_code error;
  const fs::path target = fs::read_symlink(path, error);
  if (error) return {};
  return real_path((path.parent_path() / target).parent_path()) / target.filename();
}

class RemovalPlanner {
 public:
  // `cache` has no links in it, so the paths below it can be compared with those of link targets.
  RemovalPlanner(std::string_view text, const ModelId& id, const fs::path& cache)
      : id_(id), cache_(cache, id.repository) {
    plan_.id = text;
    plan_.folder = cache_.folder();
  }

  RemovalPlan whole() {
    plan_.is_whole = true;
    plan_.paths = {plan_.folder};
    if (is_link(plan_.folder)) return finished();
    // What names a file goes before the file, so an interrupted removal leaves no broken link.
    plan_.paths = {plan_.folder / "refs", plan_.folder / "snapshots", plan_.folder};
    for (const std::string& commit : names_in(plan_.folder / "snapshots")) {
      for (const std::string& name : names_of(commit)) plan_.files.push_back(name);
    }
    return finished();
  }

  RemovalPlan part() {
    const std::optional<std::string> commit = cache_.commit_of(id_.revision);
    if (!commit || !is_present(cache_.snapshot(*commit))) refuse_absent();
    refuse_links(*commit);
    const std::vector<std::string> present = names_of(*commit);
    const Listing listing = cache_.stored_listing(*commit).value_or(cache_.present_files(*commit));
    const bool has_safetensors = std::ranges::any_of(
        present, [](const std::string& name) { return name.ends_with(".safetensors"); });
    const bool names_file = !id_.gguf_tag.empty() || !id_.folder.empty();
    if (names_file && means_gguf(id_, listing, has_safetensors)) {
      choose_model_files(listing, present);
    } else if (const auto refs = refs_to(*commit); refs.size() > 1 && id_.revision != *commit) {
      // Another branch or tag names the same snapshot, and still needs it.
      plan_.paths = {plan_.folder / "refs" / id_.revision};
      plan_.keepers = {id_.repository + '@' + *commit};
      return finished();
    } else {
      plan_.files = present;
    }

    if (plan_.files.size() < present.size()) {
      for (const std::string& name : plan_.files)
        plan_.paths.push_back(cache_.snapshot(*commit) / name);
    } else if (names_in(plan_.folder / "snapshots").size() == 1) {
      return whole();
    } else {
      plan_.paths = refs_to(*commit);
      plan_.paths.push_back(cache_.snapshot(*commit));
      plan_.paths.push_back(plan_.folder / "trees" / (*commit + ".json"));
      plan_.paths.push_back(plan_.folder / ".no_exist" / *commit);
    }
    add_unused_blobs(*commit);
    return finished();
  }

 private:
  [[noreturn]] void refuse_absent() const {
    fail(ErrorKind::kNotFound, "{} is not downloaded, though the cache has other files of {}",
         plan_.id, id_.repository);
  }

  void refuse_links(const std::string& commit) const {
    std::vector<fs::path> paths = leaves_under(plan_.folder / "refs");
    paths.insert(paths.end(), {plan_.folder, cache_.snapshot(commit)});
    for (const char* name : {"blobs", "snapshots", "trees", ".no_exist"})
      paths.push_back(plan_.folder / name);
    for (const fs::path& path : paths) {
      if (!is_link(path)) continue;
      fail(ErrorKind::kUnsupported,
           "{} is a link, and nothing is removed through one; remove all of {} instead",
           path.string(), id_.repository);
    }
  }

  [[nodiscard]] std::vector<std::string> names_of(const std::string& commit) const {
    const fs::path snapshot = cache_.snapshot(commit);
    std::vector<std::string> names;
    if (is_link(snapshot) || is_link(snapshot.parent_path())) return names;
    for (const fs::path& leaf : leaves_under(snapshot))
      names.push_back(leaf.lexically_relative(snapshot).generic_string());
    return names;
  }

  [[nodiscard]] std::vector<fs::path> refs_to(const std::string& commit) const {
    const fs::path folder = plan_.folder / "refs";
    std::vector<fs::path> refs = leaves_under(folder);
    std::erase_if(refs, [&](const fs::path& ref) {
      return cache_.commit_of(ref.lexically_relative(folder).generic_string()) != commit;
    });
    return refs;
  }

  void choose_model_files(const Listing& listing, const std::vector<std::string>& present) {
    const std::string first = choose_gguf(id_, listing).path;
    const auto is_part = [&](const std::string& name) { return first_part_of(name) == first; };
    if (std::ranges::none_of(present, is_part)) refuse_absent();
    const bool is_last = std::ranges::none_of(present, [&](const std::string& name) {
      return lower_case(name).ends_with(".gguf") && !is_tower_name(name) && !is_part(name);
    });
    for (const std::string& name : present) {
      if (is_part(name) || (is_last && is_tower_name(name))) plan_.files.push_back(name);
    }
  }

  [[nodiscard]] bool is_planned(const fs::path& path) const {
    return std::ranges::any_of(plan_.paths, [&](const fs::path& root) {
      return std::mismatch(root.begin(), root.end(), path.begin(), path.end()).first == root.end();
    });
  }

  void add_unused_blobs(const std::string& commit) {
    std::set<fs::path> blobs;
    for (const std::string& name : plan_.files) {
      const fs::path blob = first_target(cache_.snapshot(commit) / name);
      if (blob.parent_path() == plan_.folder / "blobs" && blob.filename() != "." &&
          blob.filename() != ".." && blob.has_filename()) {
        blobs.insert(blob);
      }
    }
    std::set<fs::path> kept;
    for (const std::string& other : names_in(plan_.folder / "snapshots")) {
      for (const fs::path& leaf : leaves_inside(cache_.snapshot(other))) {
        if (is_planned(leaf) || !blobs.contains(first_target(leaf))) continue;
        kept.insert(first_target(leaf));
        if (other != commit) plan_.keepers.push_back(id_.repository + '@' + other);
      }
    }
    std::ranges::set_difference(blobs, kept, std::back_inserter(plan_.paths));
  }

  // huggingface_hub may keep a blob's content in CACHE/blobs/XX/HASH, for every repository to link
  // to, and lists those links in HASH.refs. The content goes with the last link.
  void add_unused_shared_blobs() {
    const fs::path cache = cache_.cache_folder();
    if (is_link(plan_.folder)) return;
    std::set<fs::path> contents;
    for (const fs::path& blob : leaves_under(plan_.folder / "blobs")) {
      const fs::path content = first_target(blob);
      if (is_planned(blob) && content.parent_path().parent_path() == cache / "blobs" &&
          is_hash(content.filename().string(), kSha256Digits)) {
        contents.insert(content);
      }
    }
    if (contents.empty()) return;
    for (const std::string& name : names_in(cache)) {
      for (const fs::path& blob : leaves_inside(cache / name / "blobs")) {
        if (!is_planned(blob)) contents.erase(first_target(blob));
      }
    }
    for (const fs::path& content : contents)
      plan_.paths.insert(plan_.paths.end(), {content, fs::path(content) += ".refs"});
  }

  RemovalPlan finished() {
    add_unused_shared_blobs();
    std::set<fs::path> leaves;
    for (const fs::path& path : plan_.paths) {
      for (const fs::path& leaf : leaves_under(path)) leaves.insert(leaf);
    }
    for (const fs::path& leaf : leaves) {
      std::error_code error;
      const size_t bytes = is_link(leaf) ? 0 : fs::file_size(leaf, error);
      if (!error) plan_.bytes += bytes;
    }
    for (std::vector<std::string>* names : {&plan_.files, &plan_.keepers}) {
      std::ranges::sort(*names);
      names->erase(std::unique(names->begin(), names->end()), names->end());
    }
    return plan_;
  }

  const ModelId& id_;
  CachedRepository cache_;
  RemovalPlan plan_;
};

// Windows removes no file that a model is reading, and it should not get half way before it says
// so. Such a file cannot be opened for writing either.
void refuse_files_in_use(const RemovalPlan& plan) {
  for (const fs::path& path : plan.paths) {
    for (const fs::path& leaf : leaves_under(path)) {
      if (own_file_status(leaf)) const File trial(leaf, Open::kWrite);
    }
  }
}

// Whoever downloads a blob holds its lock file.
void refuse_download_in_progress(const RemovalPlan& plan) {
  const fs::path locks = plan.folder.parent_path() / ".locks" / plan.folder.filename();
  for (const fs::path& path : leaves_under(locks)) {
    if (!own_file_status(path)) continue;
    File(path, Open::kWrite).lock([&] {
      fail(ErrorKind::kSystem, "files of {} are being downloaded; try again when that has ended",
           plan.id);
    });
  }
}

}  // namespace
}  // namespace hub

RemovalPlan plan_removal(std::string_view id) {
  const bool is_address = hub::is_address(id);
  if (!is_address && hub::looks_like_path(id)) {
    fail(ErrorKind::kInvalidArgument,
         "{} is not a hub id such as owner/name or owner/name:Q8_0; only downloads from the hub "
         "are removed, never your own files or Ollama's models",
         excerpt(id));
  }
  const hub::ModelId model =
      is_address ? hub::parse_address(id, hub::endpoint()) : hub::parse_model_id(id);
  const bool names_part = !model.gguf_tag.empty() || !model.folder.empty() ||
                          model.revision != "main" || id.find('@') != id.npos;
  const std::vector<std::filesystem::path> caches = hub::cache_folders();
  for (const std::filesystem::path& cache : caches) {
    if (!hub::CachedRepository(cache, model.repository).exists()) continue;
    hub::RemovalPlanner planner(id, model, std::filesystem::canonical(cache));
    return names_part ? planner.part() : planner.whole();
  }
  fail(ErrorKind::kNotFound, "{} is not in {}; `lockstep list` shows what is downloaded", id,
       caches.back().string());
}

void carry_out_removal(const RemovalPlan& plan) {
  hub::refuse_download_in_progress(plan);
  if (kIsWindows) hub::refuse_files_in_use(plan);
  // While a user is asked, another program may add a file, or link one to a blob in the plan.
  if (const RemovalPlan now = plan_removal(plan.id);
      now.paths != plan.paths || now.files != plan.files) {
    fail(ErrorKind::kSystem, "the files of {} have changed, so nothing was removed; try again",
         plan.id);
  }
  for (const std::filesystem::path& path : plan.paths) {
    std::error_code error;
    std::filesystem::remove_all(path, error);
    if (error) fail_system(error, "remove", path.string());
  }
}

}  // namespace lockstep
