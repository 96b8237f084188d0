#include "formats/hub/downloaded.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "formats/gguf_roles.h"
#include "formats/hub/cache.h"
#include "formats/hub/settings.h"

namespace lockstep {
namespace {

// The parts of a split file differ only in the number after this much of their names.
std::string_view split_stem(std::string_view path) {
  return path.substr(0, path.rfind("-00001-of-"));
}

void add_models_of(const hub::CachedRepository& cache, const std::string& repository,
                   std::vector<DownloadedModel>& models) {
  const std::optional<std::string> commit = cache.commit_of("main");
  if (!commit) return;
  const hub::Listing files = cache.present_files(*commit);
  const auto bytes_where = [&](const auto& is_counted) {
    size_t bytes = 0;
    for (const hub::RemoteFile& file : files) bytes += is_counted(file.path) ? file.size_bytes : 0;
    return bytes;
  };
  const size_t tensor_bytes = bytes_where([](const std::string& path) {
    return path.ends_with(".safetensors") && path.find('/') == path.npos;
  });
  if (tensor_bytes > 0) models.push_back({repository, cache.snapshot(*commit), tensor_bytes});

  std::vector<std::string> paths;
  for (const hub::RemoteFile& file : files) paths.push_back(file.path);
  for (const std::string& path : gguf_models_among(paths)) {
    if (gguf_role(path) == GgufRole::kDrafter) continue;
    const auto is_part = [&](const std::string& other) {
      return other.starts_with(split_stem(path));
    };
    models.push_back({fmt::format("{}:{}", repository, path), cache.snapshot(*commit) / path,
                      bytes_where(is_part)});
  }
}

// A process without a home has no cache, and so has downloaded nothing.
std::vector<std::filesystem::path> cache_folders_if_any() {
  try {
    return hub::cache_folders();
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

std::vector<DownloadedModel> downloaded_models() {
  constexpr std::string_view kPrefix = "models--";
  std::vector<DownloadedModel> models;
  std::set<std::string> seen;
  for (const std::filesystem::path& folder : cache_folders_if_any()) {
    for (const std::string& name : names_in(folder)) {
      if (!name.starts_with(kPrefix) || !seen.insert(name).second) continue;
      std::string repository = name.substr(kPrefix.size());
      if (const size_t at = repository.find("--"); at != repository.npos)
        repository.replace(at, 2, "/");
      add_models_of({folder, repository}, repository, models);
    }
  }
  std::ranges::sort(models, {}, &DownloadedModel::name);
  return models;
}

}  // namespace lockstep
