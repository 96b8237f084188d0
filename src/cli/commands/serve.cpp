// `lockstep serve`.
#include <cstdlib>

#include "base/error.h"
#include "base/platform/signals.h"
#include "base/platform/system.h"
#include "cli/commands/commands.h"
#include "cli/terminal/output.h"
#include "engine/archive/archive.h"
#include "engine/sampling/sampler.h"
#include "server/access.h"
#include "server/http/http_server.h"
#include "server/log.h"
#include "server/service.h"

namespace lockstep::cli {
namespace {

struct ServeArguments : ModelArguments {
  TemplateArguments chat;
  http::Options http = {.body_bytes = 2 * kMaxImageBytes};  // the largest image fits, in base64
  server::ServiceOptions service;
  server::LogFormat log_format = server::LogFormat::kText;
};

// A hub id names the model as it is. A path is cut to its last part.
std::string served_name(const std::string& model) {
  if (!is_present(model)) return model;
  const std::filesystem::path path = std::filesystem::absolute(model).lexically_normal();
  return (path.has_filename() ? path : path.parent_path()).filename().string();
}

server::ServiceOptions service_options(const ServeArguments& arguments) {
  server::ServiceOptions options = arguments.service;
  if (options.model_name.empty()) options.model_name = served_name(arguments.model);
  if (const char* key = std::getenv("LOCKSTEP_API_KEY"); key != nullptr && !options.api_key)
    options.api_key = key;
  options.parallel = arguments.engine.parallel;
  options.template_variables = arguments.chat.variables;
  options.date = arguments.chat.date;
  options.reply_bytes = arguments.http.reply_bytes;
  server::validate_access(options);
  validate(options.sampling, SIZE_MAX);
  return options;
}

// Some encoders, such as Qwen3-Reranker, can generate too. They are served both ways, and the
// engine then reads its weights only when a request needs it.
struct ServedModel {
  std::optional<Engine> engine;
  std::optional<Encoder> encoder;

  void open(const ServeArguments& arguments, const server::ServiceOptions& options,
            const std::function<void(std::string_view)>& tell) {
    LoadOptions load = {.progress = progress_bar(), .notice = tell};
    validate_stores(arguments.engine);
    const auto [generates, encodes] = abilities_of(arguments, load);
    try {
      if (encodes) {
        encoder.emplace(arguments.model, arguments.engine, load);
        encoder->load();
        tell(encoder->info().task == EncoderTask::kEmbed ? "embeddings: /v1/embeddings"
                                                         : "reranking: /v1/rerank");
      }
    } catch (const Error& error) {
      if (!generates) throw;
      encoder.reset();
      tell(fmt::format("the model will only generate: {}", error.what()));
    }
    if (!generates) return;
    engine = open_engine(arguments.model, arguments.engine, arguments.chat, load.notice);
    engine->validate_settings({.sampling = options.sampling, .stop = options.stop});
    if (arguments.chat.template_file) static_cast<void>(engine->has_chat_template());
    if (!encoder) engine->load();
    if (const std::string syntax = engine->call_syntax(); !syntax.empty())
      tell("tool calls: " + syntax);
    if (engine->reads_images()) tell("images: JPEG, PNG and WebP, as data URLs or base64");
  }
};

int serve(const ServeArguments& arguments) {
  survive_closed_pipes();  // the server must outlive whatever reads its log
  return_large_blocks_when_freed();
  server::Log log(arguments.log_format, try_to_log);
  const auto tell = [&log](std::string_view text) { log.notice(text); };
  server::ServiceOptions options = service_options(arguments);
  options.log = &log;
  options.advise = tell;
  http::Server listener(arguments.http);
  options.is_loopback = listener.is_loopback();

  ServedModel model;
  server::Service service(options);
  const auto load = [&] {
    model.open(arguments, options, tell);
    if (!options.is_loopback && !options.api_key)
      tell("anyone who can reach this address can use the model; --api-key guards it");
    service.open(model.engine ? &*model.engine : nullptr,
                 model.encoder ? &*model.encoder : nullptr);
  };
  listener.run(service, load, tell);
  return 0;
}

}  // namespace

void define_serve(Command& command) {
  command.describe("serve", "Serve the OpenAI and Anthropic APIs, reranking and a chat page",
                   {"lockstep serve MODEL --quant q8_0",
                    "lockstep serve model.gguf --host 0.0.0.0 --api-key KEY"});
  ServeArguments& arguments = command.runs(serve);
  http::Options& http = arguments.http;
  server::ServiceOptions& service = arguments.service;
  command.model(arguments.model);
  command.text("--host", http.host, "ADDRESS", "Where to listen [127.0.0.1]");
  command.whole("--port", http.port, 0, UINT16_MAX, "0 for any that is free [8080]");
  command.text("--api-key", service.api_key, "KEY", "What clients must send [$LOCKSTEP_API_KEY]");
  command.repeated(
      "--allow-origin", "ORIGIN", "A web origin whose pages may call the server, or *",
      [&service](const std::string& text) { service.allowed_origins.push_back(text); });
  command.text("--name", service.model_name, "NAME", "The model's name in replies [from MODEL]");
  add_parallel_flag(command, arguments.engine);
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
  command.toggle("--truncate", service.truncates,
                 "Cut short a text that is too long to embed or rank, unless its request objects");
  command.toggle("--allow-token-ids", service.takes_token_ids,
                 "Embed lists of token ids, which must be this model's");
  add_template_flags(command, arguments.chat);
  add_sampling_flags(command, service.sampling, service.stop);
  command.toggle("--seed-minus-one-random", service.is_minus_one_random,
                 "Take a request's seed of -1 to mean a random one");
  add_engine_flags(command, arguments.engine);
  arguments.engine.shares_drafts = false;
  command.toggle("--share-drafts", arguments.engine.shares_drafts,
                 "Draft from earlier answers even without a cache_salt; only for clients that "
                 "trust each other");
}

}  // namespace lockstep::cli
