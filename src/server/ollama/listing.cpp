// GET /api/version, /api/tags and /api/ps, and POST /api/show.
#include "base/error.h"
#include "base/json_value.h"
#include "engine/loading/model_text.h"
#include "engine/sampling/fields.h"
#include "server/ollama/fields.h"
#include "server/ollama/routes.h"
#include "text/chat/template_traits.h"

namespace lockstep::server::ollama {
namespace {

// Clients turn features on by this number, so it is that of the API that these routes follow.
constexpr std::string_view kApiVersion = "0.24.0";

std::string tagged_name(const Offer& offer) {
  return offer.name.find(':') == std::string::npos ? offer.name + ":latest" : offer.name;
}

std::string modified_at(const Offer& offer) {
  return timestamp(std::chrono::system_clock::from_time_t(offer.modified));
}

Json details_of(const ModelFacts& facts) {
  const auto parameters = static_cast<double>(facts.parameters);
  return {{"parent_model", ""},
          {"format", facts.format},
          {"family", facts.architecture},
          {"families", Json::array({facts.architecture})},
          {"parameter_size", parameters >= 1e9 ? fmt::format("{:.1f}B", parameters / 1e9)
                                               : fmt::format("{:.2f}M", parameters / 1e6)},
          {"quantization_level", facts.weight_type}};
}

Json entry_of(const Offer& offer, size_t bytes) {
  return {{"name", tagged_name(offer)},
          {"model", tagged_name(offer)},
          {"size", bytes},
          {"digest", offer.digest},
          {"details", details_of(offer.facts)}};
}

// In a Modelfile's form, one to a line.
std::string parameters_of(const ServiceOptions& options) {
  std::string text;
  const auto add = [&](std::string_view name, const auto& value) {
    text += fmt::format("{}{:<30} {}", text.empty() ? "" : "\n", name, value);
  };
  for (const SamplingField& field : kSamplingFields) {
    const std::string_view name = field.alias.empty() ? field.name : field.alias;
    if (field.real && options.sampling.*field.real) add(name, *(options.sampling.*field.real));
    if (field.count && options.sampling.*field.count) add(name, *(options.sampling.*field.count));
  }
  if (options.stop.max_tokens) add("num_predict", *options.stop.max_tokens);
  for (const std::string& stop : options.stop.strings) add("stop", json_string(stop));
  return text;
}

// A tokenizer or a template that cannot be read only takes abilities away.
void add_text_abilities(const Offer& offer, const Checkpoint& checkpoint, Json& reply) {
  std::string source;
  try {
    if (const auto chat_template = load_chat_template(checkpoint, offer.settings.chat_template)) {
      source = chat_template->source();
      reply["capabilities"].push_back("tools");
      if (probe_template(*chat_template).reasoning_tags)
        reply["capabilities"].push_back("thinking");
    }
    if (find_fill_tokens(load_tokenizer(checkpoint), checkpoint.settings).can_fill()) {
      reply["capabilities"].push_back("insert");
      source += "{# .Suffix #}";  // some editors offer completion only if they find this word
    }
  } catch (const Error&) {  // the request that needs it gets the reason
  }
  reply["template"] = source;
}

}  // namespace

http::Response version(const ModelsCall& /*call*/) {
  return {.body = spaced_json({{"version", kApiVersion}})};
}

http::Response tags(const ModelsCall& call) {
  Json models = Json::array();
  for (const OfferPointer& offer : call.models.offers()) {
    models.push_back(entry_of(*offer, offer->facts.file_bytes));
    models.back()["modified_at"] = modified_at(*offer);
  }
  return {.body = spaced_json({{"models", std::move(models)}})};
}

http::Response running(const ModelsCall& call) {
  Json models = Json::array();
  for (const LoadedModel& model : call.models.loaded()) {
    models.push_back(entry_of(*model.offer, model.bytes));
    const bool is_on_gpu = model.offer->settings.engine.device != "cpu";
    models.back().update(
        {{"expires_at", timestamp(std::chrono::system_clock::now() + model.time_left)},
         {"size_vram", is_on_gpu ? model.offer->facts.file_bytes : 0},
         {"context_length", model.context_tokens}});
  }
  return {.body = spaced_json({{"models", std::move(models)}})};
}

// It reads only headers, since some clients ask this of every model when they start.
http::Response show(const ModelsCall& call) {
  const OfferPointer offer =
      call.models.find(model_name_in(read_settings_of_body(call.request.body)));
  const ModelFacts& facts = offer->facts;
  const Checkpoint checkpoint = open_checkpoint(offer->path);
  Json tensors = Json::array();
  for (const auto& [name, tensor] : checkpoint.tensors) {
    tensors.push_back({{"name", name},
                       {"type", tensor.type_name},
                       {"shape", std::vector(tensor.shape.rbegin(), tensor.shape.rend())}});
  }
  Json reply = {{"modelfile", fmt::format("FROM {}\n", tagged_name(*offer))},
                {"parameters", parameters_of(offer->settings.service)},
                {"template", ""},
                {"system", offer->settings.service.system},
                {"details", details_of(facts)},
                {"model_info",
                 {{"general.architecture", facts.architecture},
                  {"general.parameter_count", facts.parameters},
                  {facts.architecture + ".block_count", facts.blocks},
                  {facts.architecture + ".context_length", call.models.context_tokens(*offer)},
                  {facts.architecture + ".embedding_length", facts.width}}},
                {"tensors", std::move(tensors)},
                {"capabilities", facts.capabilities()},
                {"modified_at", modified_at(*offer)}};
  if (facts.generates) add_text_abilities(*offer, checkpoint, reply);
  return {.body = spaced_json(reply)};
}

}  // namespace lockstep::server::ollama
