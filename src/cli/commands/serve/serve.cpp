// `lockstep serve`.
#include <cstdlib>

#include "base/error.h"
#include "base/host_memory.h"
#include "base/message_text.h"
#include "base/platform/signals.h"
#include "base/platform/system.h"
#include "cli/commands/serve/served_models.h"
#include "server/access.h"
#include "server/http/http_server.h"
#include "server/log.h"
#include "server/models/model_pool.h"
#include "server/service.h"

namespace lockstep::cli {
namespace {

struct ServeArguments {
  std::vector<std::string> models;
  std::optional<std::string> config;
  std::vector<std::filesystem::path> folders;
  std::optional<size_t> models_bytes;
  bool allows_pulls = false;
  ModelFlags flags;
  http::Options http = {.body_bytes = 2 * kMaxImageBytes};  // the largest image fits, in base64
  server::LogFormat log_format = server::LogFormat::kText;

  [[nodiscard]] bool has_sole_model() const {
    return models.size() == 1 && !config && folders.empty() && !models_bytes && !allows_pulls;
  }
};

void check_arguments(const ServeArguments& arguments) {
  server::validate_access(arguments.flags.service);
  static_cast<void>(arguments.flags.settings());
  if (arguments.has_sole_model()) return;
  const auto refuse = [](std::string_view flag, std::string_view instead) {
    fail(ErrorKind::kInvalidArgument, "{} is for a server with one model; among several, {}", flag,
         instead);
  };
  if (!arguments.flags.service.model_name.empty()) refuse("--name", "--config gives each its name");
  if (arguments.flags.engine.mmproj) refuse("--mmproj", "--config can set it for one");
}

std::unique_ptr<server::Models> load_sole_model(const ServeArguments& arguments,
                                                const server::Service& service, const Tell& tell) {
  server::Offer offer = offer_for(arguments.models[0], arguments.flags, tell);
  if (const std::string& name = arguments.flags.service.model_name; !name.empty())
    offer.name = name;
  const auto inspected = std::make_shared<server::Offer>(server::inspect_offer(std::move(offer)));
  inspected->modified = std::time(nullptr);  // which /v1/models gives as `created`
  return std::make_unique<server::SoleModel>(std::make_unique<server::ServedModel>(
      inspected, inspected->settings.engine,
      LoadOptions{.progress = progress_bar(), .notice = tell}, service.metrics()));
}

std::unique_ptr<server::Models> open_pool(const ServeArguments& arguments,
                                          const server::Service& service, const Tell& tell) {
  const bool names_none = arguments.models.empty() && !arguments.config;
  server::CatalogOptions catalog = {.folders = arguments.folders,
                                    .has_hub_cache = names_none || arguments.allows_pulls,
                                    .has_ollama_stores = names_none,
                                    .defaults = arguments.flags.settings(),
                                    .notice = tell};
  if (arguments.config) catalog.named = offers_in_file(*arguments.config, arguments.flags, tell);
  for (const std::string& model : arguments.models)
    catalog.named.push_back(checked(offer_for(model, arguments.flags, tell)));
  // As for one model, a fifth of what is free is left for requests and for other programs.
  const size_t limit = arguments.models_bytes.value_or(available_memory_bytes() / 5 * 4);
  auto pool =
      std::make_unique<server::ModelPool>(std::move(catalog), limit, service.metrics(), tell);
  const size_t count = pool->offers().size();
  tell(count == 0 && names_none
           ? "there is no model yet; one that `lockstep pull` downloads is offered at once"
           : fmt::format("offering {} model{}, to load on first use, in {} of memory", count,
                         count == 1 ? "" : "s", format_bytes(limit)));
  return pool;
}

int serve(const ServeArguments& given) {
  survive_closed_pipes();  // the server must outlive whatever reads its log
  return_large_blocks_when_freed();
  server::Log log(given.log_format, try_to_log);
  const Tell tell = [&log](std::string_view text) { log.notice(text); };
  ServeArguments arguments = given;
  server::ServiceOptions& options = arguments.flags.service;
  if (const char* key = std::getenv("LOCKSTEP_API_KEY"); key != nullptr && !options.api_key)
    options.api_key = key;
  options.reply_bytes = arguments.http.reply_bytes;
  options.log = &log;
  options.advise = tell;
  check_arguments(arguments);
  http::Server listener(arguments.http);
  options.is_loopback = listener.is_loopback();

  server::Service service(options);
  const auto prepare = [&] {
    arguments.flags.read_template();
    const auto open = arguments.has_sole_model() ? load_sole_model : open_pool;
    std::unique_ptr<server::Models> models = open(arguments, service, tell);
    if (!options.is_loopback && !options.api_key)
      tell("anyone who can reach this address can use the model; --api-key guards it");
    service.open(std::move(models), arguments.allows_pulls);
  };
  listener.run(service, prepare, tell);
  return 0;
}

}  // namespace

void define_serve(Command& command) {
  command.describe(
      "serve", "Serve the OpenAI, Anthropic and Ollama APIs, reranking and a chat page",
      {"lockstep serve MODEL --quant q8_0",
       "lockstep serve model.gguf --host 0.0.0.0 --api-key KEY", "lockstep serve --port 11434"});
  ServeArguments& arguments = command.runs(serve);
  http::Options& http = arguments.http;
  server::ServiceOptions& service = arguments.flags.service;
  command.several(
      "MODEL", arguments.models,
      "GGUF files, checkpoints' folders, hub ids or Ollama's names [all that are downloaded]");
  command.text("--config", arguments.config, "FILE",
               "JSON that names models, each with its own settings");
  add_folders_flag(command, arguments.folders);
  command.size("--models-ram", arguments.models_bytes,
               "Memory for all loaded models together [80% of what is free]");
  command.toggle("--allow-pull", arguments.allows_pulls,
                 "Let clients download and delete models from the hub");
  command.text("--host", http.host, "ADDRESS", "Where to listen [127.0.0.1]");
  command.whole("--port", http.port, 0, UINT16_MAX, "0 for any that is free [8080]");
  command.text("--api-key", service.api_key, "KEY", "What clients must send [$LOCKSTEP_API_KEY]");
  command.repeated(
      "--allow-origin", "ORIGIN", "A web origin whose pages may call the server, or *",
      [&service](const std::string& text) { service.allowed_origins.push_back(text); });
  command.text("--name", service.model_name, "NAME", "The model's name in replies [from MODEL]");
  command.whole("--max-queue", service.queue, 0, server::kMaxQueue,
                "Answers that may wait; beyond them comes 429 [256]");
  command.size("--max-body", http.body_bytes, "The largest request [64M]");
  command.size("--max-reply", http.reply_bytes, "The largest reply [128M]");
  command.seconds("--idle-timeout", http.idle_time,
                  "How long a client may send or read nothing [60]");
  command.seconds("--keep-alive", http.keep_alive_time, "The longest silence in a stream [5]");
  command.choice<server::LogFormat>("--log-format", arguments.log_format, server::kLogFormatNames,
                                    "Of the log, on standard error [text]");
  command.toggle("--verbose", service.is_verbose, "Also log health checks and other polls");
  arguments.flags.declare(command);
}

}  // namespace lockstep::cli
