#include "cli/arguments.h"

#include <CLI/CLI.hpp>

#include <sstream>

#include "base/error.h"
#include "base/thread_pool.h"
#include "cli/terminal.h"
#include "cli/values/values.h"
#include "formats/metadata.h"
#include "kernels/isa.h"
#include "kernels/numerics.h"

namespace lockstep::cli {
namespace {

// Adds flags to one group of one command.
class Flags {
 public:
  Flags(CLI::App& command, std::string group) : command_(command), group_(std::move(group)) {}

  CLI::Option* add(const std::string& flag, const std::string& value_name, const std::string& help,
                   const std::function<void(const std::string&)>& set) {
    return command_.add_option_function<std::string>(flag, set, help)
        ->type_name(value_name)
        ->group(group_)
        ->take_last();
  }

  void repeated(const std::string& flag, const std::string& value_name, const std::string& help,
                const std::function<void(const std::string&)>& add_one) {
    add(flag, value_name, help + "; may be repeated", add_one)->trigger_on_parse();
  }

  CLI::Option* toggle(const std::string& flag, bool& target, const std::string& help) {
    return command_.add_flag(flag, target, help)->group(group_);
  }

  template <class Target>
  CLI::Option* text(const std::string& flag, Target& target, const std::string& value_name,
                    const std::string& help) {
    return add(flag, value_name, help, [&target](const std::string& text) { target = text; });
  }

  template <class Target>
  void whole(const std::string& flag, Target& target, uint64_t low, uint64_t high,
             const std::string& help) {
    add(flag, "N", help,
        [=, &target](const std::string& text) { target = parse_whole(flag, text, low, high); });
  }

  void turn_off(const std::string& flag, bool& target, const std::string& help) {
    command_
        .add_flag_callback(
            flag, [&target] { target = false; }, help)
        ->group(group_);
  }

  void size(const std::string& flag, std::optional<size_t>& target, const std::string& help) {
    add(flag, "SIZE", help,
        [=, &target](const std::string& text) { target = parse_size(flag, text); });
  }

  void real(const std::string& flag, std::optional<float>& target, const std::string& help) {
    add(flag, "X", help,
        [=, &target](const std::string& text) { target = parse_real(flag, text); });
  }

  void seconds(const std::string& flag, std::chrono::milliseconds& target,
               const std::string& help) {
    add(flag, "SECONDS", help,
        [=, &target](const std::string& text) { target = parse_seconds(flag, text); });
  }

  template <class Enum, class Target>
  void choice(const std::string& flag, Target& target, std::span<const std::string_view> names,
              const std::string& help) {
    std::string joined;
    for (const std::string_view name : names) (joined += joined.empty() ? "" : "|") += name;
    add(flag, joined, help, [=, &target](const std::string& text) {
      target = static_cast<Enum>(parse_choice(flag, text, names));
    });
  }

 private:
  CLI::App& command_;
  std::string group_;
};

void add_numeric_flags(CLI::App& command, EngineOptions& options) {
  Flags flags(command, "Numeric settings, which change the logits");
  flags.choice<Quant>("--quant", options.quant, kQuantNames,
                      "Quantise the weights as they load [none]");
  flags.choice<KvType>("--kv", options.kv, kKvNames, "The type of cached keys and values [f16]");
  flags.choice<Activations>("--activations", options.activations, kActivationNames,
                            "What quantised weights are multiplied by [int8]");
}

void add_engine_flags(CLI::App& command, EngineOptions& options) {
  add_numeric_flags(command, options);
  Flags flags(command, "Engine settings, which never change a bit");
  flags.whole("--threads", options.threads, 1, kMaxThreads, "Threads [one for each core]");
  flags.choice<Isa>("--isa", options.isa, kIsaNames, "Instruction set [the CPU's best]");
  flags.whole("--chunk", options.chunk_tokens, 1, kMaxChunkTokens, "Tokens in one step [512]");
  flags.whole("--ctx", options.context_tokens, 1, kMaxContextTokens,
              "Tokens in the context [the model's]");
  flags.size("--weight-ram", options.weight_bytes,
             "Memory for weights; the rest run from their file, slowly [all, if they fit]");
  flags.size("--cache-ram", options.cache_bytes,
             "Memory for keys, values and running state, as in 512M [from what is free]");
  flags.size("--snapshot-ram", options.snapshot_bytes,
             "Memory for snapshots of recurrent and windowed state [from what is free]");
  flags.turn_off("--no-prefix-cache", options.prefix_cache, "Compute every prompt from its start");
  flags.text("--draft", options.draft, "auto|none|ngram|mtp|MODEL",
             "What guesses tokens ahead, for speed [auto]");
  flags.whole("--draft-depth", options.draft_depth, 0, kMaxDraftDepth,
              "Always guess this many [as many as pay]");
}

void add_sampling_flags(CLI::App& command, SamplingOptions& sampling, StopOptions& stop) {
  Flags flags(command, "Sampling, by default as the checkpoint says");
  flags.real("--temperature", sampling.temperature, "0 takes the likeliest token");
  flags.whole("--top-k", sampling.top_k, 0, INT32_MAX, "Keep the N likeliest tokens; 0 for all");
  flags.real("--top-p", sampling.top_p, "Keep the likeliest tokens up to this probability");
  flags.real("--min-p", sampling.min_p, "Drop tokens below this share of the likeliest");
  flags.real("--repetition-penalty", sampling.repetition_penalty,
             "Scale down tokens of the prompt and the output; 1 for none");
  flags.real("--presence-penalty", sampling.presence_penalty,
             "Subtract from tokens that are in the output");
  flags.real("--frequency-penalty", sampling.frequency_penalty,
             "Subtract for each time that a token is in the output");
  flags.repeated("--logit-bias", "ID=X", "Add to a token's logit, or ban it with -inf",
                 [&sampling](const std::string& text) {
                   const auto [token, bias] = parse_logit_bias("--logit-bias", text);
                   sampling.logit_bias[token] = bias;
                 });
  flags.whole("--seed", sampling.seed, 0, UINT64_MAX,
              "The same seed gives the same tokens [random]");
  flags.whole("--max-tokens", stop.max_tokens, 0, kMaxContextTokens, "The longest answer");
  flags.repeated("--stop", "TEXT", "End the answer before this text",
                 [&stop](const std::string& text) { stop.strings.push_back(text); });
  flags.toggle("--ignore-eos", stop.ignore_end_tokens, "Go on after the model's end token");
}

std::vector<CLI::Option*> add_template_flags(Flags& flags, TemplateArguments& chat) {
  const auto set_variables = [&chat](const std::string& text) {
    try {
      parse_json_metadata(text);
    } catch (const Error& error) {
      fail(ErrorKind::kInvalidArgument, "--chat-template-kwargs: {}", error.what());
    }
    chat.variables = text;
  };
  return {
      flags.text("--chat-template", chat.template_file, "FILE",
                 "A Jinja template to use instead of the model's"),
      flags.add("--chat-template-kwargs", "JSON",
                R"(Variables for the template, as in {"enable_thinking": false})", set_variables),
      flags.add("--date", "YYYY-MM-DD", "The date that the template sees [today]",
                [&chat](const std::string& text) { chat.date = parse_date("--date", text); })};
}

void add_run_flags(CLI::App& command, Arguments& arguments) {
  RunArguments& run = arguments.run;
  command.add_option_function<std::string>(
      "PROMPT", [&run](const std::string& text) { run.prompt = text; },
      "Without it: a chat on a terminal, or else standard input");
  Flags flags(command, "Options");
  flags.toggle("--json", arguments.json, "Print each answer as JSON, with its tokens and seed");
  CLI::Option* raw = flags.toggle("--raw", run.raw, "Continue the prompt, with no chat template");
  raw->excludes(flags.text("--system", run.system, "TEXT", "The system message"));
  for (CLI::Option* option : add_template_flags(flags, arguments.chat)) raw->excludes(option);
  flags.text("--schema", run.schema_file, "FILE", "A JSON Schema that the answer must follow");
  add_sampling_flags(command, arguments.sampling, arguments.stop);
  add_engine_flags(command, arguments.engine);
}

void add_serve_flags(CLI::App& command, Arguments& arguments) {
  http::Options& http = arguments.serve.http;
  server::ServiceOptions& service = arguments.serve.service;
  Flags flags(command, "Options");
  flags.text("--host", http.host, "ADDRESS", "Where to listen [127.0.0.1]");
  flags.whole("--port", http.port, 0, UINT16_MAX, "0 for any that is free [8080]");
  flags.text("--api-key", service.api_key, "KEY", "What clients must send [$LOCKSTEP_API_KEY]");
  flags.repeated("--allow-origin", "ORIGIN", "A web origin whose pages may call the server, or *",
                 [&service](const std::string& text) { service.allowed_origins.push_back(text); });
  flags.text("--name", service.model_name, "NAME", "The model's name in replies [from MODEL]");
  flags.whole("--parallel", arguments.engine.parallel, 1, kMaxParallel,
              "Answers that run at once [8]");
  flags.whole("--max-queue", service.queue, 0, server::kMaxQueue,
              "Answers that may wait; beyond them comes 429 [256]");
  flags.add("--max-body", "SIZE", "The largest request [16M]",
            [&http](const std::string& text) { http.body_bytes = parse_size("--max-body", text); });
  flags.seconds("--idle-timeout", http.idle_time,
                "How long a client may send or read nothing [60]");
  flags.seconds("--keep-alive", http.keep_alive_time, "The longest silence in a stream [5]");
  flags.toggle("--verbose", service.is_verbose, "Log each request, as on a terminal");
  add_template_flags(flags, arguments.chat);
  add_sampling_flags(command, arguments.sampling, arguments.stop);
  add_engine_flags(command, arguments.engine);
}

void add_logits_flags(CLI::App& command, Arguments& arguments) {
  LogitsArguments& logits = arguments.logits;
  Flags flags(command, "Options");
  flags.text("--tokens", logits.tokens, "LIST", "Token ids, as 1,2,3 or @FILE")->required();
  flags.text("--out", logits.out, "FILE", "The .npy file to write")->required();
  flags.whole("--keep", logits.keep, 1, kMaxContextTokens, "Only the last N rows [all]");
  add_engine_flags(command, arguments.engine);
}

void add_bench_flags(CLI::App& command, Arguments& arguments) {
  BenchArguments& bench = arguments.bench;
  Flags flags(command, "Options");
  flags.whole("--prompt", bench.prompt, 0, kMaxContextTokens, "Tokens to prefill [512]");
  flags.whole("--generate", bench.generate, 0, kMaxContextTokens, "Tokens to decode [64]");
  flags.whole("--depth", bench.depth, 0, kMaxContextTokens,
              "Tokens in the context before each [0]");
  flags.whole("--sequences", bench.sequences, 1, kMaxParallel, "Sequences to decode at once [1]");
  flags.whole("--verify", bench.verify, 1, kMaxDraftDepth + 1,
              "Also time steps that verify N tokens, against those that decode one");
  flags.real("--script-acceptance", bench.acceptance,
             "With --draft: run the drafter, but make this share of its drafts right");
  flags.toggle("--profile", bench.profile,
               "Show the time by operation, against this machine's ceilings");
  flags.whole("--repeat", bench.repeat, 1, 1000, "Timed runs after the warm-up [3]");
  flags.toggle("--json", arguments.json, "Print the figures as JSON");
  add_engine_flags(command, arguments.engine);
  command.get_option("--draft")->each([&bench](const std::string&) { bench.has_drafter = true; });
}

CLI::App& add_command(CLI::App& app, Arguments& arguments, Command command, const std::string& name,
                      const std::string& description, const std::string& examples) {
  CLI::App& subcommand = *app.add_subcommand(name, description);
  subcommand
      .add_option(
          "MODEL", arguments.model,
          "A GGUF file, a checkpoint's folder, or a hub id: owner/name or owner/name:Q4_K_M")
      ->required();
  subcommand.footer("Examples:\n" + examples);
  subcommand.callback([&arguments, command] { arguments.command = command; });
  subcommand.group("Commands");
  return subcommand;
}

void add_commands(CLI::App& app, Arguments& arguments) {
  const std::string model = "HuggingFaceTB/SmolLM2-360M-Instruct";
  const std::string run_examples =
      "  lockstep run " + model +
      " \"Why is the sky blue?\"\n"
      "  lockstep run " +
      model +
      " --quant q8_0\n"
      "  lockstep run openai-community/gpt2 --raw \"Once upon\" --temperature 0.8 --seed 1";
  app.footer("Examples:\n" + run_examples + "\n  lockstep run --help");

  add_run_flags(
      add_command(app, arguments, Command::kRun, "run", "Answer one prompt, or chat", run_examples),
      arguments);
  add_serve_flags(add_command(app, arguments, Command::kServe, "serve",
                              "Serve the OpenAI and Anthropic APIs, and a chat page",
                              "  lockstep serve " + model +
                                  " --quant q8_0\n"
                                  "  lockstep serve model.gguf --host 0.0.0.0 --api-key KEY"),
                  arguments);
  add_logits_flags(
      add_command(app, arguments, Command::kLogits, "logits",
                  "Write the logits of a list of tokens",
                  "  lockstep logits model.gguf --tokens 1,2,3 --out logits.npy\n"
                  "  lockstep logits model.gguf --tokens @ids.json --keep 1 --out last.npy"),
      arguments);
  add_command(app, arguments, Command::kTokenize, "tokenize",
              "Turn standard input into a JSON list of token ids",
              "  printf 'Hello, world' | lockstep tokenize " + model);
  add_bench_flags(
      add_command(app, arguments, Command::kBench, "bench", "Measure prefill and decode speed",
                  "  lockstep bench " + model +
                      " --quant q4_0\n"
                      "  lockstep bench model.gguf --profile\n"
                      "  lockstep bench model.gguf --prompt 0 --depth 4096 --json"),
      arguments);
  add_command(app, arguments, Command::kPull, "pull",
              "Download or update a model, and print its path", "  lockstep pull " + model);
  CLI::App& info = add_command(app, arguments, Command::kInfo, "info",
                               "Check and describe a model without loading it",
                               "  lockstep info " + model + " --quant q4_0");
  info.add_flag("--json", arguments.json, "Print the description as JSON");
  add_numeric_flags(info, arguments.engine);
}

std::string explain(const CLI::App& app, const CLI::ParseError& error) {
  std::string message = error.what();
  if (error.get_name() == "ArgumentMismatch" && message.ends_with(" missing")) {
    return message.substr(0, message.find(':')) + " needs a value";
  }
  const std::vector<std::string> extras = app.remaining(true);
  if (error.get_name() != "ExtrasError" || extras.empty()) return message;
  if (extras[0].starts_with('-')) return "there is no flag " + excerpt(extras[0]);
  if (app.get_subcommands().empty()) return "there is no command " + excerpt(extras[0]);
  return excerpt(extras[0]) + " is one argument too many; put text with spaces in quotes";
}

}  // namespace

std::optional<Arguments> parse_arguments(int count, const char* const* words) {
  Arguments arguments;
  CLI::App app("Runs language models on CPUs, with the same bits on every path.", "lockstep");
  app.set_version_flag(
      "--version", fmt::format("lockstep {} (numerics {})", LOCKSTEP_VERSION, kNumericsVersion));
  app.require_subcommand(0, 1);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  add_commands(app, arguments);
  try {
    app.parse(count, words);
    if (app.get_subcommands().empty()) throw CLI::CallForHelp();
  } catch (const CLI::Success& request) {
    std::ostringstream help;
    app.exit(request, help);
    print(help.str());
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    fail(ErrorKind::kInvalidArgument, "{}; see `lockstep {}--help`", explain(app, error),
         chosen.empty() ? "" : chosen[0]->get_name() + " ");
  }
  return arguments;
}

}  // namespace lockstep::cli
