#include "server/models/offer.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/file.h"
#include "engine/loading/generation_defaults.h"
#include "engine/loading/open_encoder.h"
#include "engine/loading/towers.h"
#include "formats/gguf_roles.h"
#include "state/store/entry.h"

namespace lockstep::server {
namespace {

std::string commonest_type(const Checkpoint& checkpoint) {
  std::map<std::string, size_t> bytes;
  for (const auto& [name, tensor] : checkpoint.tensors)
    bytes[tensor.type_name] += tensor.bytes.size();
  const auto most = std::ranges::max_element(bytes, {}, &decltype(bytes)::value_type::second);
  return most != bytes.end() ? most->first : "";
}

bool has_usable_tower(const Checkpoint& checkpoint, const Model& model,
                      const EngineOptions& options) {
  try {
    inspect_tower(open_vision_source(checkpoint, options.mmproj), model);
    return true;
  } catch (const Error&) {
    return false;
  }
}

ModelFacts facts_of(const Checkpoint& checkpoint, const EngineOptions& options) {
  require_whole_model(checkpoint);
  ModelFacts facts = {.format = checkpoint.format == Format::kGguf ? "gguf" : "safetensors",
                      .weight_type = commonest_type(checkpoint)};
  for (const auto& file : checkpoint.files) facts.file_bytes += file->bytes().size();
  const auto take_shape = [&](const Model& model) {
    facts.architecture = model.architecture;
    facts.parameters = model.weights->parameters();
    facts.blocks = model.blocks;
    facts.width = model.width;
    facts.context_tokens = model.context_tokens;
  };
  facts.generates = abilities_of(checkpoint).generates;
  try {
    if (is_encoder(checkpoint)) {
      const EncoderFiles files = as_encoder(checkpoint);
      const Model model = inspect_encoder(files, {});
      const EncoderInfo info = describe_encoder(files.recipe, model);
      take_shape(model);
      facts.task = info.task;
      facts.width = info.width;
      facts.context_tokens = info.max_tokens;
    }
  } catch (const Error&) {
    if (!facts.generates) throw;
  }
  if (!facts.generates) return facts;
  const Model model = inspect_model(checkpoint, {});
  take_shape(model);
  facts.reads_images = has_usable_tower(checkpoint, model, options);
  const GenerationDefaults defaults = read_generation_defaults(checkpoint, model.vocabulary);
  facts.sampling = defaults.sampling;
  facts.output_tokens = defaults.max_tokens;
  return facts;
}

time_t modification_time(const std::string& path) {
  std::error_code error;
  const auto written =
      std::chrono::file_clock::to_sys(std::filesystem::last_write_time(path, error));
  return error ? 0 : std::chrono::floor<std::chrono::seconds>(written).time_since_epoch().count();
}

}  // namespace

std::vector<std::string_view> ModelFacts::capabilities() const {
  std::vector<std::string_view> names;
  if (generates) names.emplace_back("completion");
  if (reads_images) names.emplace_back("vision");
  if (task) names.emplace_back(task == EncoderTask::kEmbed ? "embedding" : "rerank");
  return names;
}

Offer inspect_offer(Offer offer) {
  offer.modified = modification_time(offer.path);
  offer.version = files_version(offer.path);
  offer.facts = facts_of(open_checkpoint(offer.path), offer.settings.engine);
  // A name such as Q4_K_M says more than the commonest type, Q4_K.
  const std::string file = std::filesystem::path(offer.path).filename().string();
  if (const std::string_view type = gguf_type_in(file); !type.empty() && file.ends_with(".gguf"))
    offer.facts.weight_type = type;
  if (offer.origin != Origin::kOllama) offer.digest = sha256_of(offer.path + ' ' + offer.version);
  // Nobody has asked for a blob's tower, so one that Lockstep cannot run leaves a model for text.
  if (offer.origin == Origin::kOllama && !offer.facts.reads_images)
    offer.settings.engine.mmproj.reset();
  return offer;
}

std::string files_version(const std::filesystem::path& path) {
  std::vector<std::string> names = names_in(path);
  std::ranges::sort(names);
  std::string version;
  const auto add = [&](const std::filesystem::path& file) {
    std::error_code missing;  // both then give fixed values
    version +=
        fmt::format("{} {};", std::filesystem::file_size(file, missing),
                    std::filesystem::last_write_time(file, missing).time_since_epoch().count());
  };
  if (names.empty()) add(path);
  for (const std::string& name : names) add(path / name);
  return version;
}

std::string sha256_of(std::string_view text) {
  return fmt::format("{:02x}", fmt::join(sha256(text), ""));
}

}  // namespace lockstep::server
