// A model that the server offers, whether or not it is loaded.
#pragma once

#include <chrono>
#include <ctime>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lockstep/encoder_input.h"
#include "lockstep/options.h"
#include "server/options.h"

namespace lockstep::server {

// What the command line sets for all models, and a config file for one.
struct ModelSettings {
  EngineOptions engine;
  std::optional<std::string> chat_template;  // Jinja source, instead of the model's
  ServiceOptions service;
  // How long it stays loaded without a request. Nothing for as long as there is room.
  std::optional<std::chrono::milliseconds> idle_time;
};

// What a model's headers say.
struct ModelFacts {
  std::string format;  // "gguf" or "safetensors"
  std::string architecture;
  std::string weight_type;  // of most of its stored bytes
  size_t parameters = 0;
  size_t file_bytes = 0;
  size_t blocks = 0;
  size_t width = 0;
  size_t context_tokens = 0;
  bool generates = false;
  bool reads_images = false;
  std::optional<EncoderTask> task;
  SamplingOptions sampling;  // the checkpoint's defaults
  std::optional<size_t> output_tokens;

  // Among "completion", "vision", "embedding" and "rerank".
  [[nodiscard]] std::vector<std::string_view> capabilities() const;
};

enum class Origin { kNamed, kFolder, kHub, kOllama };
inline constexpr std::string_view kOriginNames[] = {"named", "folder", "hub", "ollama"};

struct Offer {
  std::string name;
  std::vector<std::string> aliases = {};
  Origin origin = Origin::kNamed;
  std::string path = {};  // a GGUF file or a checkpoint's folder
  ModelSettings settings = {};

  // inspect_offer() sets these, but keeps the digest of one of Ollama's manifests.
  ModelFacts facts = {};
  time_t modified = 0;
  std::string version = {};  // from files_version()
  std::string digest = {};   // changes when the files are replaced
};

using OfferPointer = std::shared_ptr<const Offer>;

inline bool is_same_model(const Offer& one, const Offer& other) {
  return one.name == other.name && one.digest == other.digest;
}

// Reads the model's headers. Raises an Error if Lockstep could not run it.
Offer inspect_offer(Offer offer);

// The sizes and times of a file, or of those in a folder, which change when any is written to.
std::string files_version(const std::filesystem::path& path);
// As 64 hexadecimal digits.
std::string sha256_of(std::string_view text);

}  // namespace lockstep::server
