#include "server/routes/model_routes.h"

#include <fmt/chrono.h>

#include <algorithm>

#include "base/encoding/percent.h"
#include "base/error.h"
#include "base/json_value.h"
#include "engine/sampling/fields.h"
#include "server/paths.h"

namespace lockstep::server {
namespace {

Json entry_of(const Offer& offer, bool is_loaded) {
  Json modalities = Json::array({"text"});
  if (offer.facts.reads_images) modalities.push_back("image");
  return {{"id", offer.name},
          {"object", "model"},
          {"created", offer.modified},
          {"owned_by", "lockstep"},
          {"type", "model"},
          {"display_name", offer.name},
          {"created_at", fmt::format("{:%FT%TZ}", fmt::gmtime(offer.modified))},
          {"input_modalities", std::move(modalities)},
          {"capabilities", offer.facts.capabilities()},
          {"loaded", is_loaded}};
}

// What applies to a request that sets nothing.
Json defaults_of(const Dispatcher& dispatcher) {
  const SamplingOptions neutral = {.repetition_penalty = 1,
                                   .presence_penalty = 0,
                                   .frequency_penalty = 0,
                                   .temperature = 0,
                                   .top_k = 0,
                                   .top_p = 1,
                                   .min_p = 0};
  const SamplingOptions own = dispatcher.engine().default_sampling();
  const ServiceOptions& options = dispatcher.options();
  const auto in_force = [&](auto setting) {
    return (options.sampling.*setting).value_or((own.*setting).value_or(*(neutral.*setting)));
  };
  Json defaults;
  for (const SamplingField& field : kSamplingFields)
    defaults[field.name] =
        field.real ? rounded_json(in_force(field.real)) : Json(in_force(field.count));
  const std::optional<size_t> most = options.stop.max_tokens
                                         ? options.stop.max_tokens
                                         : dispatcher.engine().limits().default_output_tokens;
  defaults["max_tokens"] = most ? Json(*most) : Json();
  return defaults;
}

Json full_entry_of(ServedModel& model) {
  Json entry = entry_of(*model.offer(), true);
  entry["max_model_len"] = model.context_tokens();
  entry["system_fingerprint"] = model.fingerprint();
  if (const Dispatcher* dispatcher = model.dispatcher())
    entry["defaults"] = defaults_of(*dispatcher);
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

http::Response properties_of(ServedModel& model, const http::Request& /*request*/) {
  const Offer& offer = *model.offer();
  const Dispatcher* dispatcher = model.dispatcher();
  Json parameters = dispatcher != nullptr ? defaults_of(*dispatcher) : Json::object();
  if (dispatcher != nullptr) {
    parameters["repeat_penalty"] = Json(parameters["repetition_penalty"]);
    parameters["n_predict"] =
        parameters["max_tokens"].is_null() ? Json(-1) : Json(parameters["max_tokens"]);
  }
  // Clients show `model_path` as the model's name. The real path is not theirs to know.
  return {.body =
              spaced_json({{"default_generation_settings",
                            {{"n_ctx", model.context_tokens()}, {"params", parameters}}},
                           {"total_slots", offer.settings.engine.parallel},
                           {"model_alias", offer.name},
                           {"model_path", offer.name},
                           {"modalities", {{"vision", offer.facts.reads_images}, {"audio", false}}},
                           {"chat_template", model.template_source()},
                           {"system_fingerprint", model.fingerprint()}})};
}

}  // namespace

http::Response list_models(const ModelsCall& call) {
  Json entries = Json::array();
  if (ServedModel* sole = call.models.sole()) {
    entries.push_back(full_entry_of(*sole));
  } else {
    const std::vector<OfferPointer> offers = call.models.offers();
    const std::vector<LoadedModel> loaded = call.models.loaded();
    for (const OfferPointer& offer : offers) {
      const auto found = std::ranges::find(loaded, offer, &LoadedModel::offer);
      entries.push_back(entry_of(*offer, found != loaded.end()));
      if (found == loaded.end()) continue;
      entries.back()["max_model_len"] = found->context_tokens;
      entries.back()["system_fingerprint"] = found->fingerprint;
    }
  }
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
  return call.models.use(offer, {}, call.request, [](ServedModel& model, const http::Request&) {
    return http::Response{.body = spaced_json(full_entry_of(model))};
  });
}

http::Response describe_properties(const ModelsCall& call) {
  const std::string name = model_in_query(call.request.query);
  if (name.empty() && call.models.offers().size() != 1)
    return {.body = spaced_json({{"role", "router"}, {"models_autoload", true}})};
  return call.models.use(call.models.find(name), {}, call.request, properties_of);
}

}  // namespace lockstep::server
