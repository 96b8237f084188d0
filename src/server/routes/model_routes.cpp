#include "server/routes/model_routes.h"

#include <fmt/chrono.h>

#include "base/encoding/percent.h"
#include "base/error.h"
#include "base/json_value.h"
#include "engine/loading/model_text.h"
#include "engine/sampling/fields.h"
#include "server/paths.h"

namespace lockstep::server {
namespace {

// What applies to a request that sets nothing.
Json defaults_of(const Offer& offer) {
  const SamplingOptions usual = {.repetition_penalty = 1,
                                 .presence_penalty = 0,
                                 .frequency_penalty = 0,
                                 .temperature = kUsualTemperature,
                                 .top_k = 0,
                                 .top_p = 1,
                                 .min_p = 0};
  const ServiceOptions& options = offer.settings.service;
  const auto in_force = [&](auto setting) {
    return (options.sampling.*setting)
        .value_or((offer.facts.sampling.*setting).value_or(*(usual.*setting)));
  };
  Json defaults;
  for (const SamplingField& field : kSamplingFields)
    defaults[field.name] =
        field.real ? rounded_json(in_force(field.real)) : Json(in_force(field.count));
  const std::optional<size_t> most =
      options.stop.max_tokens ? options.stop.max_tokens : offer.facts.output_tokens;
  defaults["max_tokens"] = most ? Json(*most) : Json();
  defaults["system"] = options.system;
  return defaults;
}

Json entry_of(const Offer& offer, const std::vector<LoadedModel>& loaded) {
  Json modalities = Json::array({"text"});
  if (offer.facts.reads_images) modalities.push_back("image");
  Json entry = {{"id", offer.name},
                {"object", "model"},
                {"created", offer.modified},
                {"owned_by", "lockstep"},
                {"type", "model"},
                {"display_name", offer.name},
                {"created_at", fmt::format("{:%FT%TZ}", fmt::gmtime(offer.modified))},
                {"input_modalities", std::move(modalities)},
                {"capabilities", offer.facts.capabilities()},
                {"loaded", false}};
  if (offer.facts.generates) entry["defaults"] = defaults_of(offer);
  for (const LoadedModel& model : loaded) {
    if (!is_same_model(*model.offer, offer)) continue;
    entry.update({{"loaded", true},
                  {"max_model_len", model.context_tokens},
                  {"system_fingerprint", model.fingerprint}});
  }
  return entry;
}

std::string model_in_query(std::string_view query) {
  constexpr std::string_view kKey = "&model=";
  const std::string padded = fmt::format("&{}&", query);
  const size_t found = padded.find(kKey);
  if (found == padded.npos) return {};
  const size_t start = found + kKey.size();
  return percent_decoded(padded.substr(start, padded.find('&', start) - start));
}

// Empty if it has none that can be used.
std::string template_of(Models& models, const Offer& offer) {
  if (const ServedModel* sole = models.sole()) return sole->template_source();
  try {
    const auto found = load_chat_template(open_checkpoint(offer.path, CheckpointParts::kSettings),
                                          offer.settings.chat_template);
    return found ? std::string(found->source()) : "";
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

http::Response list_models(const ModelsCall& call) {
  Json entries = Json::array();
  const std::vector<LoadedModel> loaded = call.models.loaded();
  for (const OfferPointer& offer : call.models.offers())
    entries.push_back(entry_of(*offer, loaded));
  return {.body = spaced_json({{"object", "list"},
                               {"data", entries},
                               {"has_more", false},
                               {"first_id", entries.empty() ? Json() : entries.front()["id"]},
                               {"last_id", entries.empty() ? Json() : entries.back()["id"]}})};
}

http::Response describe_model(const ModelsCall& call) {
  const std::string key = route_key(call.request.path);
  const std::string wanted = key.substr(std::string_view("/models/").size());
  const OfferPointer offer = call.models.find(wanted);
  // A client may or may not escape the name, which may have slashes and percent signs of its own.
  const std::string own = "/models/" + offer->name;
  if (call.models.sole() != nullptr && key != without_extra_slashes(own) && key != route_key(own)) {
    throw ApiError(404,
                   fmt::format("this server has {}, not {}", excerpt(offer->name), excerpt(wanted)),
                   "model_not_found");
  }
  Json entry = entry_of(*offer, call.models.loaded());
  entry["max_model_len"] = call.models.context_tokens(*offer);
  return {.body = spaced_json(entry)};
}

http::Response describe_properties(const ModelsCall& call) {
  const std::string name = model_in_query(call.request.query);
  if (name.empty() && call.models.offers().size() != 1)
    return {.body = spaced_json({{"role", "router"}, {"models_autoload", true}})};
  const OfferPointer offer = call.models.find(name);
  Json parameters = defaults_of(*offer);
  parameters.update(
      {{"repeat_penalty", parameters["repetition_penalty"]},
       {"n_predict", parameters["max_tokens"].is_null() ? Json(-1) : parameters["max_tokens"]}});
  // Clients show `model_path` as the model's name. The real path is not theirs to know.
  return {.body = spaced_json(
              {{"default_generation_settings",
                {{"n_ctx", call.models.context_tokens(*offer)}, {"params", parameters}}},
               {"total_slots", offer->settings.engine.parallel},
               {"model_alias", offer->name},
               {"model_path", offer->name},
               {"modalities", {{"vision", offer->facts.reads_images}, {"audio", false}}},
               {"chat_template", template_of(call.models, *offer)}})};
}

}  // namespace lockstep::server
