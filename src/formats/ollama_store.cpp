#include "formats/ollama_store.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/file.h"
#include "base/json_field.h"
#include "base/json_value.h"
#include "base/platform/system.h"

namespace lockstep {
namespace {

constexpr size_t kMaxPartBytes = 1 << 20;  // of every file but the weights

std::string blob_named_by(const Json& layer) {
  constexpr std::string_view kScheme = "sha256:";
  constexpr size_t kDigits = 64;
  const std::string digest = text_if_any(member(layer, "digest"));
  if (!digest.starts_with(kScheme) || digest.size() != kScheme.size() + kDigits ||
      digest.find_first_not_of("0123456789abcdef", kScheme.size()) != digest.npos)
    fail(ErrorKind::kCorrupt, "expected a SHA-256 digest for a layer, found {}", excerpt(digest));
  return "sha256-" + digest.substr(kScheme.size());
}

}  // namespace

OllamaManifest parse_ollama_manifest(std::string_view text) {
  constexpr std::string_view kPrefix = "application/vnd.ollama.image.";
  constexpr std::pair<std::string_view, std::string OllamaManifest::*> kParts[] = {
      {"model", &OllamaManifest::model},
      {"projector", &OllamaManifest::projector},
      {"template", &OllamaManifest::go_template},
      {"system", &OllamaManifest::system},
      {"params", &OllamaManifest::parameters}};
  const Json document = parse_json(text);
  OllamaManifest manifest;
  for (const Json& layer : member(document, "layers")) {
    const std::string type = text_if_any(member(layer, "mediaType"));
    if (!type.starts_with(kPrefix)) continue;
    const std::string kind = type.substr(kPrefix.size());
    if (kind == "adapter" || kind == "messages")
      fail(ErrorKind::kUnsupported, "Lockstep does not apply a Modelfile's {}", kind);
    for (const auto& [name, part] : kParts) {
      if (kind == name) manifest.*part = blob_named_by(layer);
    }
  }
  if (manifest.model.empty()) fail(ErrorKind::kUnsupported, "its manifest names no GGUF file");
  return manifest;
}

std::vector<std::filesystem::path> ollama_stores() {
  if (const char* given = std::getenv("OLLAMA_MODELS"); given != nullptr && *given != '\0')
    return {given};
  std::vector<std::filesystem::path> stores;
  if (const std::filesystem::path home = home_folder(); !home.empty())
    stores.push_back(home / ".ollama" / "models");
  stores.emplace_back("/usr/share/ollama/.ollama/models");
  return stores;
}

// A manifest's path is REGISTRY/OWNER/MODEL/TAG, and a name leaves out the usual first two.
std::vector<OllamaListing> list_ollama_models(const std::filesystem::path& store) {
  std::vector<OllamaListing> listings = {{"", store / "manifests"}};
  for (const char* separator : {"", "/", "/", ":"}) {
    std::vector<OllamaListing> deeper;
    for (const auto& [name, path] : listings) {
      for (const std::string& part : names_in(path)) {
        if (!part.starts_with('.'))
          deeper.push_back({fmt::format("{}{}{}", name, separator, part), path / part});
      }
    }
    listings = std::move(deeper);
  }
  for (OllamaListing& listing : listings) {
    for (const std::string_view usual : {"registry.ollama.ai/library/", "registry.ollama.ai/"}) {
      if (listing.name.starts_with(usual)) listing.name.erase(0, usual.size());
    }
  }
  std::ranges::sort(listings, {}, &OllamaListing::name);
  return listings;
}

OllamaModel read_ollama_model(const std::filesystem::path& store, const OllamaListing& listing) {
  std::string text = read_text_file(listing.manifest, kMaxPartBytes);
  const OllamaManifest manifest = parse_ollama_manifest(text);
  const auto path_of = [&](const std::string& blob) {
    return blob.empty() ? std::filesystem::path() : store / "blobs" / blob;
  };
  const auto text_of = [&](const std::string& blob) {
    return blob.empty() ? "" : read_text_file(path_of(blob), kMaxPartBytes);
  };
  return {std::move(text),
          path_of(manifest.model),
          path_of(manifest.projector),
          text_of(manifest.go_template),
          text_of(manifest.system),
          text_of(manifest.parameters)};
}

}  // namespace lockstep
