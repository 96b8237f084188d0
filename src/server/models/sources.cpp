#include "server/models/sources.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "base/file.h"
#include "base/json_field.h"
#include "engine/sampling/fields.h"
#include "formats/checkpoint.h"
#include "formats/gguf_roles.h"
#include "formats/hub/downloaded.h"
#include "formats/ollama_store.h"
#include "text/chat/builtin_templates.h"

namespace lockstep::server {
namespace {

Candidate candidate_at(std::string name, std::vector<std::string> aliases, Origin origin,
                       const std::filesystem::path& path) {
  Offer offer = {name, std::move(aliases), origin, path.string()};
  std::string version =
      fmt::format("{} {} {}", offer.path, files_version(path), offer.aliases.size());
  return {std::move(name), std::move(version), [offer](const ModelSettings& defaults) {
            Offer read = offer;
            read.settings = defaults;
            return read;
          }};
}

void add_models_below(const std::filesystem::path& folder, const std::string& prefix, size_t depth,
                      std::vector<Candidate>& found) {
  std::vector<std::string> names = names_in(folder);
  std::erase_if(names, [](const std::string& name) { return name.starts_with('.'); });
  std::ranges::sort(names);
  for (const std::string& file : gguf_models_among(names)) {
    const std::string stem = file.substr(0, std::min(file.rfind('.'), file.rfind("-00001-of-")));
    found.push_back(candidate_at(prefix + stem, {prefix + file}, Origin::kFolder, folder / file));
  }
  for (const std::string& name : names) {
    const std::vector<std::string> inside = names_in(folder / name);
    const auto is_tensors = [](const std::string& file) { return file.ends_with(".safetensors"); };
    if (std::ranges::any_of(inside, is_tensors)) {
      found.push_back(candidate_at(prefix + name, {}, Origin::kFolder, folder / name));
    } else if (depth > 0) {
      add_models_below(folder / name, prefix + name + "/", depth - 1, found);
    }
  }
}

// The command line's settings win over a Modelfile's.
void add_modelfile_parameters(const std::string& json, ServiceOptions& service) {
  if (json.empty()) return;
  const JsonField given = JsonField::parse_object(json, "its parameters");
  for (const SamplingField& field : kSamplingFields) {
    const JsonField value = given[field.alias.empty() ? field.name : field.alias];
    if (field.real && !(service.sampling.*field.real)) service.sampling.*field.real = value.real();
    if (field.count && !(service.sampling.*field.count))
      service.sampling.*field.count = value.is_negative() ? 0 : value.whole();
  }
  if (const JsonField seed = given["seed"]; !seed.is_negative() && !service.sampling.seed)
    service.sampling.seed = seed.bits();
  if (const JsonField most = given["num_predict"]; !most.is_negative() && !service.stop.max_tokens)
    service.stop.max_tokens = most.whole();
  for (const JsonField& text : given["stop"].items()) {
    if (!text.text().empty()) service.stop.strings.push_back(text.text());
  }
}

Offer offer_of(const std::string& name, const OllamaModel& model, ModelSettings settings) {
  add_modelfile_parameters(model.parameters_json, settings.service);
  if (settings.service.system.empty()) settings.service.system = model.system;
  if (!model.projector.empty() && !settings.engine.mmproj)
    settings.engine.mmproj = model.projector.string();
  if (!settings.chat_template && !open_checkpoint(model.file, CheckpointParts::kSettings)
                                      .settings.contains("tokenizer.chat_template"))
    settings.chat_template = builtin_template_like(model.go_template);
  // A base model's template is no more than "{{ .Prompt }}".
  settings.service.needs_template = model.go_template.find(".Messages") != std::string::npos ||
                                    model.go_template.find(".System") != std::string::npos;
  return {.name = name,
          .origin = Origin::kOllama,
          .path = model.file.string(),
          .settings = std::move(settings),
          .digest = sha256_of(model.manifest_text)};
}

}  // namespace

std::vector<Candidate> models_in_folder(const std::filesystem::path& folder) {
  std::vector<Candidate> found;
  add_models_below(folder, "", 2, found);
  return found;
}

// A GGUF file goes by its type where that tells it from the repository's others.
std::vector<Candidate> models_in_hub_cache() {
  const std::vector<DownloadedModel> models = downloaded_models();
  const auto repository_of = [](const DownloadedModel& model) {
    return model.name.substr(0, model.name.find(':'));
  };
  const auto short_name_of = [&](const DownloadedModel& model) {
    std::string repository = repository_of(model);
    if (repository == model.name) return repository;
    const std::string file = model.name.substr(repository.size() + 1);
    const std::string_view type = gguf_type_in(file);
    return type.empty() ? model.name : fmt::format("{}:{}", repository, type);
  };
  std::vector<Candidate> found;
  for (const DownloadedModel& model : models) {
    std::vector<std::string> names = {model.name};
    if (const std::string name = short_name_of(model);
        std::ranges::count(models, name, short_name_of) == 1)
      names.insert(names.begin(), name);
    if (std::ranges::count(models, repository_of(model), repository_of) == 1)
      names.push_back(repository_of(model));
    std::vector aliases(names.begin() + 1, names.end());
    std::erase(aliases, names[0]);
    found.push_back(candidate_at(names[0], std::move(aliases), Origin::kHub, model.path));
  }
  return found;
}

std::vector<Candidate> models_in_ollama_stores() {
  std::vector<Candidate> found;
  for (const std::filesystem::path& store : ollama_stores()) {
    for (const OllamaListing& listing : list_ollama_models(store)) {
      const std::string manifest = listing.manifest.string();
      found.push_back({listing.name,
                       fmt::format("{} {}", manifest, files_version(listing.manifest)),
                       [store, listing](const ModelSettings& defaults) {
                         return offer_of(listing.name, read_ollama_model(store, listing), defaults);
                       }});
    }
  }
  return found;
}

std::string without_ollama_affixes(std::string_view name) {
  constexpr std::string_view kLatest = ":latest";
  if (name.ends_with(kLatest)) name.remove_suffix(kLatest.size());
  for (const std::string_view hub : {"hf.co/", "huggingface.co/"}) {
    if (name.starts_with(hub)) name.remove_prefix(hub.size());
  }
  return std::string(name);
}

std::string name_key(std::string_view name) { return without_ollama_affixes(lower_case(name)); }

Offer named_offer(const std::string& model, const ModelSettings& settings,
                  const std::function<std::string(const std::string&)>& fetch) {
  if (is_present(model)) {
    const std::filesystem::path path = std::filesystem::absolute(model).lexically_normal();
    return {.name = (path.has_filename() ? path : path.parent_path()).filename().string(),
            .path = model,
            .settings = settings};
  }
  // A name with one slash is a hub id, unless it has Ollama's whole name with its tag.
  for (const Candidate& candidate : models_in_ollama_stores()) {
    if (model.find('/') == model.npos ? name_key(candidate.name) == name_key(model)
                                      : candidate.name == model && !model.starts_with("hf.co/"))
      return with_subject(model, [&] { return candidate.read(settings); });
  }
  return {.name = model, .path = fetch(model), .settings = settings};
}

}  // namespace lockstep::server
