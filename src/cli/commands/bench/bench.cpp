// `lockstep bench`.
#include <algorithm>

#include "audit/remote/race.h"
#include "backend/cpu/isa.h"
#include "base/error.h"
#include "base/json_value.h"
#include "base/message_text.h"
#include "cli/commands/bench/draft_bench.h"
#include "cli/commands/bench/profile_report.h"
#include "cli/commands/bench/projection.h"
#include "cli/commands/bench/workload.h"
#include "cli/commands/commands.h"
#include "cli/commands/servers.h"
#include "cli/terminal/output.h"

namespace lockstep::cli {
namespace {

struct BenchArguments : ModelArguments {
  BenchPlan plan;
  ServerPair servers;
  ReportArguments report;
  bool skips_projection = false;
};

struct Figures {
  Isa isa;
  std::string gpu;  // empty on the CPU
  size_t threads;
  Measurement prefill;
  Measurement decode;
  double verification_cost = 0;
  size_t weight_bytes;
  size_t kv_bytes;
  size_t peak_bytes;
  Work ceilings;
  std::vector<Projected> projections;
  std::optional<DraftFigures> drafts;
};

Figures measure_forward_pass(const BenchArguments& arguments) {
  const BenchPlan& plan = arguments.plan;
  const size_t pairs = plan.verify > 0 ? 8 * plan.repeat : 0;
  const size_t longest = std::max({plan.prompt, plan.generate, (pairs + 1) * (plan.verify + 1)});
  Runtime runtime(open_model(arguments.model, hub_request()), arguments.engine);
  runtime.require_room(plan.depth + longest, "the benchmark needs");
  for (const auto& [flag, rows] :
       {std::pair("--sequences", plan.sequences), {"--verify", plan.verify}}) {
    if (rows <= runtime.chunk_tokens()) continue;
    fail(ErrorKind::kInvalidArgument, "{} is {}, but a step holds {} tokens; raise --chunk", flag,
         rows, runtime.chunk_tokens());
  }
  runtime.report_streaming([](std::string_view text) { notice(text); });
  const ProgressCallback progress = progress_bar();
  runtime.load(progress);

  Workload workload(runtime, plan.depth, longest, progress);
  return {.isa = runtime.isa(),
          .gpu = list_text(runtime.gpu_names()),
          .threads = runtime.threads(),
          .prefill = workload.measure({plan.prompt, plan.prompt, 1}, plan.repeat, plan.profile),
          .decode = workload.measure({plan.generate, 1, plan.sequences}, plan.repeat, plan.profile),
          .verification_cost = pairs > 0 ? workload.verification_cost(plan.verify, pairs) : 0,
          .weight_bytes = runtime.model().weights->bytes(),
          .kv_bytes = workload.state_bytes(),
          .peak_bytes = peak_resident_bytes(),
          .ceilings = plan.profile ? runtime.measure_ceilings() : Work()};
}

class ProjectingHost final : public Host {
 public:
  explicit ProjectingHost(size_t count) : pool(std::make_shared<ProjectedPool>(count)) {}
  std::shared_ptr<ThreadPool> threads(std::optional<size_t> /*count*/) override { return pool; }

  std::shared_ptr<ProjectedPool> pool;
};

// Scratch memory and the cut of the work follow the number of threads, so the model is loaded again
// for each.
std::vector<Projected> project_to_more_threads(const BenchArguments& arguments) {
  constexpr size_t kMostSteps = 8;
  const BenchPlan& plan = arguments.plan;
  const auto rehearse = [&](size_t threads) {
    const auto host = std::make_shared<ProjectingHost>(threads);
    Runtime runtime(open_model(arguments.model, {}), arguments.engine, host);
    runtime.load({});
    Workload workload(runtime, plan.depth, std::max(plan.prompt, plan.generate), {});
    std::vector<Projected> runs;
    for (const auto& [name, exercise] :
         {std::pair("prefill", Exercise{plan.prompt, plan.prompt, 1}),
          {"decode", {std::min(plan.generate, kMostSteps), 1, plan.sequences}}}) {
      if (exercise.tokens == 0) continue;
      workload.warm_up(exercise);
      host->pool->take_record();
      const double seconds = workload.run_once(exercise, false).seconds;
      runs.push_back({name, threads, seconds, seconds, host->pool->take_record()});
    }
    return runs;
  };
  const std::vector<Projected> single = rehearse(1);
  std::vector<Projected> all;
  for (const size_t threads : kProjectedThreads) {
    for (size_t i = 0; const Projected& run : rehearse(threads))
      all.emplace_back(run).single_seconds = single[i++].seconds;
  }
  return all;
}

std::string bench_json(const BenchPlan& plan, const Figures& figures) {
  const std::optional<DraftFigures>& drafts = figures.drafts;
  Json json = {{"prefill_tokens_per_second", rounded_json(figures.prefill.speed())},
               {"decode_tokens_per_second", rounded_json(figures.decode.speed())},
               {"prompt", plan.prompt},
               {"generate", plan.generate},
               {"depth", plan.depth},
               {"sequences", plan.sequences},
               {"isa", name_of(figures.isa)},
               {"threads", figures.threads},
               {"weight_bytes", figures.weight_bytes},
               {"kv_bytes", figures.kv_bytes},
               {"peak_memory_bytes", figures.peak_bytes},
               {"drafted_tokens", drafts ? drafts->drafted_tokens : 0},
               {"accepted_tokens", drafts ? drafts->accepted_tokens : 0}};
  if (!figures.gpu.empty()) json["gpu"] = figures.gpu;
  if (plan.verify > 0) json["verification_cost"] = rounded_json(figures.verification_cost);
  if (drafts) {
    json["drafts"] = {{"drafters", drafts->drafters},
                      {"is_scripted", plan.acceptance.has_value()},
                      {"plain_tokens_per_second", rounded_json(drafts->plain_speed)},
                      {"tokens_per_second", rounded_json(drafts->drafted_speed)},
                      {"ratio", rounded_json(drafts->ratio)}};
  }
  if (plan.profile)
    json["profile"] = profile_json(figures.ceilings, figures.prefill, figures.decode);
  if (!figures.projections.empty()) json["projection"] = projection_json(figures.projections);
  return spaced_json(json) + "\n";
}

std::string bench_text(const BenchPlan& plan, const Figures& figures) {
  std::string text = fmt::format("{} kernels, {} threads, depth {}\n",
                                 figures.gpu.empty() ? name_of(figures.isa) : figures.gpu,
                                 figures.threads, plan.depth);
  if (plan.prompt > 0)
    text += fmt::format("prefill {:>6} {:>9.1f} tokens/s\n", plan.prompt, figures.prefill.speed());
  if (plan.generate > 0) {
    text +=
        fmt::format("decode  {:>6} {:>9.1f} tokens/s{}\n", plan.generate, figures.decode.speed(),
                    plan.sequences > 1 ? fmt::format(", over {} sequences", plan.sequences) : "");
  }
  if (plan.verify > 0)
    text += fmt::format("verify  {:>6} {:>9.2f} decode steps\n", plan.verify,
                        figures.verification_cost);
  if (const std::optional<DraftFigures>& drafts = figures.drafts) {
    text += fmt::format(
        "drafted {:>6} {:>9.1f} tokens/s, {:.2f} times plain, by {}: {} of {} accepted{}\n",
        plan.generate, drafts->drafted_speed, drafts->ratio, drafts->drafters,
        drafts->accepted_tokens, drafts->drafted_tokens, plan.acceptance ? " (scripted)" : "");
  }
  text += fmt::format("peak memory {}, for {} of weights and {} of state\n",
                      format_bytes(figures.peak_bytes), format_bytes(figures.weight_bytes),
                      format_bytes(figures.kv_bytes));
  if (plan.profile) text += profile_text(figures.ceilings, figures.prefill, figures.decode);
  return text + projection_text(figures.projections);
}

int bench_servers(const BenchArguments& arguments) {
  const BenchPlan& plan = arguments.plan;
  const ServerPair& servers = arguments.servers;
  if (plan.generate < 2 || plan.repeat > audit::kMaxRounds || plan.prompt > kMaxAuditWords) {
    fail(ErrorKind::kInvalidArgument,
         "with --url, --generate is at least 2, --repeat at most {} and --prompt at most {}",
         audit::kMaxRounds, kMaxAuditWords);
  }
  return deliver(arguments.report, std::nullopt, [&] {
    // The prompts are measured in words, and a sentence of nine words has ten tokens.
    return audit::race(
        servers.address_of(servers.first), servers.address_of(servers.second),
        {plan.prompt * 9 / 10, plan.generate, plan.repeat, servers.seed_or_random()});
  });
}

int bench(const BenchArguments& arguments) {
  if (arguments.servers.first.url) return bench_servers(arguments);
  const BenchPlan& plan = arguments.plan;
  if (plan.prompt + plan.generate + plan.verify == 0) {
    fail(ErrorKind::kInvalidArgument, "--prompt and --generate are both 0: nothing to measure");
  }
  const bool has_drafts = arguments.engine.draft != "none" && plan.generate > 0;
  if (plan.acceptance && !(has_drafts && *plan.acceptance >= 0 && *plan.acceptance <= 1)) {
    fail(ErrorKind::kInvalidArgument,
         "--script-acceptance needs a value from 0 to 1, a --draft, and tokens to --generate");
  }
  Figures figures = measure_forward_pass(arguments);
  if (plan.profile && !arguments.skips_projection && figures.gpu.empty())
    figures.projections = project_to_more_threads(arguments);
  if (has_drafts)
    figures.drafts = measure_drafts(open_engine(arguments.model, arguments.engine), plan);
  print(arguments.report.json ? bench_json(plan, figures) : bench_text(plan, figures));
  return 0;
}

}  // namespace

void define_bench(Command& command) {
  command.describe("bench", "Measure prefill and decode speed",
                   {"lockstep bench MODEL --quant q4_0", "lockstep bench model.gguf --profile",
                    "lockstep bench model.gguf --prompt 0 --depth 4096 --json",
                    "lockstep bench --url http://localhost:8080 --against http://localhost:8081"});
  BenchArguments& arguments = command.runs(bench);
  BenchPlan& plan = arguments.plan;
  command.model(arguments.model);
  command.whole("--prompt", plan.prompt, 0, kMaxContextTokens, "Tokens to prefill [512]");
  command.whole("--generate", plan.generate, 0, kMaxContextTokens, "Tokens to decode [64]");
  command.whole("--depth", plan.depth, 0, kMaxContextTokens,
                "Tokens in the context before each [0]");
  command.whole("--sequences", plan.sequences, 1, kMaxParallel, "Sequences to decode at once [1]");
  command.whole("--verify", plan.verify, 1, kMaxDraftDepth + 1,
                "Also time steps that verify N tokens, against those that decode one");
  command.real("--script-acceptance", plan.acceptance,
               "With --draft: run the drafter, but make this share of its drafts right");
  command.toggle("--profile", plan.profile,
                 "Show the time by operation, against this machine's ceilings, and project it to "
                 "more threads");
  command.toggle("--no-projection", arguments.skips_projection,
                 "With --profile: leave out the projection, which runs on one core");
  command.whole("--repeat", plan.repeat, 1, 1000, "Timed runs after the warm-up [3]");
  command.toggle("--json", arguments.report.json, "Print the figures as JSON");
  arguments.engine.draft = "none";         // drafts are timed only if --draft asks for them
  arguments.engine.shares_drafts = false;  // each round would copy from the one before
  add_engine_flags(command, arguments.engine);
  add_server_flags(command, arguments.servers,
                   {"--depth", "--sequences", "--verify", "--script-acceptance", "--profile"});
  add_report_flags(command, arguments.report, "[any]");
  command.needs("--url", "--against");
}

}  // namespace lockstep::cli
