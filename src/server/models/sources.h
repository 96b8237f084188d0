// Finding models: in a folder, in the hub's cache and in Ollama's store.
#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "server/models/offer.h"

namespace lockstep::server {

// A model that has been found, and not opened yet.
struct Candidate {
  std::string name;
  std::string version;  // changes when it must be opened again
  // Raises an Error if its files are malformed. The result has not been inspected.
  std::function<Offer(const ModelSettings& defaults)> read;
};

// Its GGUF files and checkpoints' folders, up to two folders down, as in OWNER/MODEL/FILE.gguf.
std::vector<Candidate> models_in_folder(const std::filesystem::path& folder);
std::vector<Candidate> models_in_hub_cache();
std::vector<Candidate> models_in_ollama_stores();

// Without the "hf.co/" and ":latest" that Ollama's clients add.
std::string without_ollama_affixes(std::string_view name);
// The form in which names are compared: that, in lower case.
std::string name_key(std::string_view name);

// A model that the server's owner has named: a path, one of Ollama's, or a hub id, which `fetch`
// turns into a path. A path is called by its last part.
Offer named_offer(const std::string& model, const ModelSettings& settings,
                  const std::function<std::string(const std::string&)>& fetch);

}  // namespace lockstep::server
