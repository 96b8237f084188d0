// The models that Ollama has pulled, read where they lie. Nothing here writes to its store.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

// The names of a model's files in the store's folder `blobs`. Those that it lacks are empty.
struct OllamaManifest {
  std::string model;
  std::string projector;
  std::string go_template;
  std::string system;
  std::string parameters;
};

// Raises kCorrupt unless each file is named by a hash, which keeps it inside the store. Raises
// kUnsupported for a model that has no GGUF file, or has a part that would change its answers.
OllamaManifest parse_ollama_manifest(std::string_view text);

struct OllamaListing {
  std::string name;  // as Ollama shows it, such as "gemma3:4b"
  std::filesystem::path manifest;
};

struct OllamaModel {
  std::string manifest_text;
  std::filesystem::path file;
  std::filesystem::path projector;  // this and the rest may be empty
  std::string go_template;
  std::string system;
  std::string parameters_json;
};

// $OLLAMA_MODELS, or else the user's store and that of Ollama's system service.
std::vector<std::filesystem::path> ollama_stores();
// In the order of their names. Empty if there is no such store.
std::vector<OllamaListing> list_ollama_models(const std::filesystem::path& store);
OllamaModel read_ollama_model(const std::filesystem::path& store, const OllamaListing& listing);

}  // namespace lockstep
