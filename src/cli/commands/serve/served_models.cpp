#include "cli/commands/serve/served_models.h"

#include "base/error.h"
#include "base/file.h"
#include "cli/input/models_file.h"
#include "engine/archive/archive.h"
#include "engine/loading/model_text.h"
#include "engine/loading/towers.h"
#include "engine/sampling/sampler.h"
#include "server/models/sources.h"

namespace lockstep::cli {
namespace {

// A path in the file starts from the file's folder, wherever the server is started.
std::string beside(const std::filesystem::path& folder, const std::string& given) {
  return is_present(folder / given) ? (folder / given).string() : given;
}

server::Offer offer_of_entry(const ModelEntry& entry, const std::filesystem::path& folder,
                             const ModelFlags& defaults, const Tell& tell) {
  ModelFlags own = defaults;
  NamedFlags flags;
  own.declare(flags);
  for (const auto& [name, value] : entry.settings) flags.set(name, value);
  if (own.chat.template_file != defaults.chat.template_file) {
    own.chat.template_file = beside(folder, *own.chat.template_file);
    own.read_template();
  }
  if (own.engine.mmproj != defaults.engine.mmproj)
    own.engine.mmproj = beside(folder, *own.engine.mmproj);
  if (own.engine.cache_folder != defaults.engine.cache_folder)
    own.engine.cache_folder = (folder / *own.engine.cache_folder).string();
  if (own.engine.draft != defaults.engine.draft)
    own.engine.draft = beside(folder, own.engine.draft);
  server::Offer offer = offer_for(beside(folder, entry.model), own, tell);
  offer.name = entry.name;
  offer.aliases = entry.aliases;
  return checked(std::move(offer));
}

}  // namespace

void ModelFlags::declare(Flags& flags) {
  add_parallel_flag(flags, engine);
  flags.whole("--unload-after", unload_seconds, 0, INT32_MAX,
              "Seconds until one of several models leaves if it is idle; 0 for never [1800]");
  flags.toggle("--truncate", service.truncates,
               "Cut short a text that is too long to embed or rank, unless its request objects");
  flags.toggle("--allow-token-ids", service.takes_token_ids,
               "Embed lists of token ids, which must be this model's");
  flags.text("--system", service.system, "TEXT",
             "The system message of a conversation that has none");
  add_template_flags(flags, chat);
  add_sampling_flags(flags, service.sampling, service.stop);
  flags.toggle("--seed-minus-one-random", service.is_minus_one_random,
               "Take a request's seed of -1 to mean a random one");
  add_engine_flags(flags, engine);
  flags.toggle("--share-drafts", engine.shares_drafts,
               "Draft from earlier answers even without a cache_salt; only for clients that "
               "trust each other");
}

void ModelFlags::read_template() {
  if (chat.template_file) template_source = read_text_file(*chat.template_file, kMaxInputBytes);
}

server::ModelSettings ModelFlags::settings() const {
  validate(service.sampling, SIZE_MAX);
  validate_stores(engine);
  server::ModelSettings settings = {
      .engine = engine, .chat_template = template_source, .service = service};
  settings.service.template_variables = chat.variables;
  settings.service.date = chat.date;
  if (unload_seconds > 0) settings.idle_time = std::chrono::seconds(unload_seconds);
  return settings;
}

server::Offer offer_for(const std::string& model, const ModelFlags& flags, const Tell& tell) {
  return server::named_offer(model, flags.settings(), [&](const std::string& id) {
    const HubRequest request = {
        .progress = progress_bar(), .notice = tell, .wants_tower = !flags.engine.mmproj};
    return fetch_model(id, request, ModelUse::kServed).string();
  });
}

server::Offer checked(server::Offer offer) {
  const server::ModelSettings& settings = offer.settings;
  const Checkpoint checkpoint = open_checkpoint(offer.path);
  if (settings.chat_template) load_chat_template(checkpoint, settings.chat_template);
  if (settings.engine.mmproj && offer.origin != server::Origin::kOllama) {
    with_subject("--mmproj", [&] {
      inspect_tower(open_vision_source(checkpoint, settings.engine.mmproj),
                    inspect_model(checkpoint, {}));
    });
  }
  return server::inspect_offer(std::move(offer));
}

std::vector<server::Offer> offers_in_file(const std::string& path, const ModelFlags& defaults,
                                          const Tell& tell) {
  const TextFile file = read_text(path);
  return with_subject(file.name, [&] {
    std::vector<server::Offer> offers;
    for (const ModelEntry& entry : parse_models_file(file.text)) {
      offers.push_back(with_subject(excerpt(entry.name), [&] {
        return offer_of_entry(entry, std::filesystem::path(path).parent_path(), defaults, tell);
      }));
    }
    return offers;
  });
}

}  // namespace lockstep::cli
