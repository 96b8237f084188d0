#include "formats/hub/hub.h"

#include <algorithm>
#include <cerrno>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "formats/gguf_roles.h"
#include "formats/hub/address.h"
#include "formats/hub/cache.h"
#include "formats/hub/download.h"
#include "formats/hub/file_choice.h"
#include "formats/hub/headers.h"
#include "formats/hub/remote.h"
#include "formats/hub/settings.h"

namespace lockstep {
namespace hub {
namespace {

namespace fs = std::filesystem;

// The small files of `choice` must be in `folder`.
Listing weights_of(const ModelId& id, const Listing& listing, const FileChoice& choice,
                   const fs::path& folder) {
  if (!choice.is_sharded) return choice.weights;
  return choose_shards(id, listing, read_text_file(folder / kShardIndex, kMaxJsonBytes));
}

FoundModel found_model(const ModelId& id, const Listing& listing, const FileChoice& choice,
                       const fs::path& folder) {
  FoundModel found = {folder, id.repository};
  if (choice.is_gguf) {
    found.path /= choice.weights.front().path;
    found.name += ':' + choice.weights.front().path;
  }
  for (const RemoteFile& file : listing) found.repository_files.push_back(file.path);
  return found;
}

void tell_of_default(const ModelId& id, const FileChoice& choice, const Notice& notice) {
  if (!choice.is_default) return;
  notice(fmt::format("using {}; name another file as {}:TYPE",
                     printable(choice.weights.front().path), id.repository));
}

Listing missing_files(const CachedRepository& cache, const std::string& commit, Listing files) {
  std::erase_if(files, [&](const RemoteFile& file) { return cache.has_file(commit, file); });
  return files;
}

// Some clients store no listing, and then nothing says what the repository has beyond the snapshot.
// It passes if it has the files that nearly every checkpoint has, or the GGUF file asked for.
bool seems_complete(const ModelId& id, const FileChoice& choice, const HubRequest& request) {
  if (choice.is_gguf) return !id.gguf_tag.empty() && !choice.is_default;
  // `transformers` alone does not fetch the modules, and without them the pooling is a guess.
  if (request.needs_modules && !is_offline() &&
      find_file(choice.small_files, "modules.json") == nullptr)
    return false;
  return find_file(choice.small_files, "tokenizer.json") != nullptr &&
         find_file(choice.small_files, "tokenizer_config.json") != nullptr;
}

std::optional<FoundModel> find_cached(const ModelId& id, const CachedRepository& cache,
                                      const HubRequest& request, const Notice& notice) {
  const std::optional<std::string> commit = cache.commit_of(id.revision);
  if (!commit) return std::nullopt;
  const std::optional<Listing> stored = cache.stored_listing(*commit);
  const Listing listing = stored ? *stored : cache.present_files(*commit);
  const fs::path folder = cache.snapshot(*commit);
  try {
    const FileChoice choice = choose_files(id, listing, request.files);
    Listing missing = missing_files(cache, *commit, choice.small_files);
    // Lockstep 0.1 did not fetch these, and its downloads must still run offline.
    const size_t templates = std::erase_if(
        missing, [](const RemoteFile& file) { return file.path.starts_with(kTemplatesFolder); });
    // Only images need these, and the first image says how to get them.
    std::erase_if(missing, [](const RemoteFile& file) { return is_processor_file(file.path); });
    const size_t modules = std::erase_if(missing, [&](const RemoteFile& file) {
      return !request.needs_modules && (is_module_file(file.path) || file.path == "vocab.txt" ||
                                        file.path == "added_tokens.json");
    });
    if ((stored || seems_complete(id, choice, request)) && missing.empty() &&
        missing_files(cache, *commit, weights_of(id, listing, choice, folder)).empty()) {
      tell_of_default(id, choice, notice);
      if (templates + modules > 0) {
        notice(fmt::format("the cached copy of {} lacks {}, which `lockstep pull` adds",
                           id.repository,
                           templates > 0 ? kTemplatesFolder : "the files for embeddings"));
      }
      return found_model(id, listing, choice, folder);
    }
  } catch (const Error&) {
    // The file may have been added since the listing was stored. Offline, trust the listing.
    if (stored && is_offline()) throw;
  }
  return std::nullopt;
}

Listing tower_of(const ModelId& id, const Listing& listing, const FileChoice& choice,
                 const HubRequest& request, const Notice& notice) {
  if (!choice.is_gguf || !request.wants_tower || request.files != HubFiles::kAll) return {};
  Listing files = choose_tower_files(listing, choice);
  if (files.empty() && std::ranges::any_of(listing, is_tower_name, &RemoteFile::path)) {
    notice(
        fmt::format("no mmproj file of {} is clearly this model's; for images, download one and "
                    "name it with --mmproj",
                    id.repository));
  }
  return files;
}

FoundModel pull(const ModelId& id, const CachedRepository& cache, const HubRequest& request,
                const Notice& notice) {
  RemoteRepository remote(id, network_settings(), notice);
  const std::string commit = remote.current_commit();
  const std::optional<Listing> stored = cache.stored_listing(commit);
  const Listing whole = stored ? *stored : remote.listing(commit);
  const Listing listing = storable_part(whole);
  const FileChoice choice = choose_files(id, listing, request.files);
  tell_of_default(id, choice, notice);
  // Stored before any file, so that an interrupted pull is never taken for a complete one.
  if (!stored) cache.store_listing(commit, whole);
  cache.carry_over(id.revision, commit, listing);

  const auto fetch = [&](const Listing& files) {
    cache.check_space(files);
    for (const RemoteFile& file : files)
      download_file(remote, cache, commit, file, request.progress, notice);
  };
  const fs::path folder = cache.snapshot(commit);
  fetch(missing_files(cache, commit, choice.small_files));
  const Listing weights = weights_of(id, listing, choice, folder);
  Listing missing = missing_files(cache, commit, weights);
  FoundModel found = found_model(id, listing, choice, folder);
  const auto has_blob = [&](const RemoteFile& file) { return cache.has_blob(file); };
  const Listing tower_files = tower_of(id, listing, choice, request, notice);
  const Listing missing_tower = missing_files(cache, commit, tower_files);
  std::optional<PendingTower> tower;
  if (!std::ranges::all_of(missing_tower, has_blob)) {
    const std::string& name = tower_files.front().path;
    tower = {name, cache.download_size(missing_tower).bytes,
             [&] { return read_headers(remote, commit, {}, tower_files, folder, folder / name); }};
  }
  if (request.before_weights && !std::ranges::all_of(missing, has_blob)) {
    const auto headers = [&] {
      constexpr size_t kManyFiles = 10;
      if (weights.size() >= kManyFiles)
        notice(fmt::format("reading the headers of {} files", weights.size()));
      return read_headers(remote, commit, choice.small_files, weights, folder, found.path);
    };
    if (!request.before_weights(
            {found, choice.is_gguf, cache.download_size(missing), headers, tower}))
      return found;
  }
  // The tower comes first, so that an interrupted pull is not taken for a complete one.
  if (tower && (!request.before_tower || request.before_tower(*tower)))
    missing.insert(missing.begin(), missing_tower.begin(), missing_tower.end());
  fetch(missing);

  // Update the revision last, and first link the unchanged files into its snapshot, so that
  // whatever ran offline before still does.
  for (const RemoteFile& file : listing) {
    if (cache.has_blob(file) && !cache.has_file(commit, file)) cache.link(commit, file);
  }
  cache.store_commit(id.revision, commit);
  return found;
}

CachedRepository cache_for(const ModelId& id) {
  const std::vector<fs::path> folders = cache_folders();
  for (const fs::path& folder : folders) {
    if (CachedRepository cache(folder, id.repository); cache.exists()) return cache;
  }
  return {folders.back(), id.repository};
}

}  // namespace
}  // namespace hub

FoundModel resolve_model(std::string_view model, const HubRequest& request) {
  const std::filesystem::path path = model;
  if (is_present(path)) return {path, std::string(model)};
  const bool is_address = hub::is_address(model);
  if (!is_address && hub::looks_like_path(model)) {
    std::error_code error;
    if (!std::filesystem::exists(path, error) && error == std::errc::permission_denied)
      fail_system(EACCES, "open", model);
    fail(ErrorKind::kNotFound,
         "{} does not exist; expected a GGUF file, a checkpoint folder or a hub id such as "
         "owner/name",
         model);
  }

  const hub::ModelId id =
      is_address ? hub::parse_address(model, hub::endpoint()) : hub::parse_model_id(model);
  const hub::CachedRepository cache = hub::cache_for(id);
  const hub::Notice notice = request.notice ? request.notice : hub::Notice([](std::string_view) {});
  if (!request.refresh || hub::is_offline()) {
    if (const auto cached = hub::find_cached(id, cache, request, notice)) return *cached;
  }
  if (hub::is_offline()) {
    fail(ErrorKind::kNotFound,
         "{} is missing or incomplete in {}, and {} is set; unset it to download", model,
         cache.cache_folder().string(), hub::offline_variable());
  }
  return hub::pull(id, cache, request, notice);
}

}  // namespace lockstep
