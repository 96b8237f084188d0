// `lockstep audit`.
#include <algorithm>

#include "audit/encoders/encoder_audit.h"
#include "audit/local/local_audit.h"
#include "audit/remote/remote_audit.h"
#include "backend/cpu/isa.h"
#include "base/error.h"
#include "base/platform/cpu.h"
#include "base/platform/terminal.h"
#include "base/thread_pool.h"
#include "cli/commands/commands.h"
#include "cli/commands/servers.h"
#include "cli/terminal/output.h"

namespace lockstep::cli {
namespace {

std::vector<std::pair<std::string, std::string>> setup_of(const std::string& model,
                                                          const EngineOptions& options) {
  const auto name_in = [](const auto& names, auto value) {
    return names[static_cast<size_t>(value)];
  };
  return {
      {"model", model},
      {"settings", fmt::format("--quant {} --kv {} --activations {} --device {}",
                               name_in(kQuantNames, options.quant), name_in(kKvNames, options.kv),
                               name_in(kActivationNames, options.activations), options.device)},
      {"CPU", fmt::format("{}, with the {} kernels on {} threads", cpu_name(),
                          name_in(kIsaNames, options.isa.value_or(best_isa())),
                          options.threads.value_or(available_cores()))}};
}

constexpr audit::Workload kThoroughWorkload = {
    .words = 1500, .output_tokens = 48, .pressure_prompts = 24};

enum class AuditTask { kGenerate, kEmbed, kRerank };
constexpr std::string_view kAuditTaskNames[] = {"generate", "embed", "rerank"};

std::optional<EncoderTask> encoder_task_named(std::optional<AuditTask> task) {
  if (!task || task == AuditTask::kGenerate) return std::nullopt;
  return task == AuditTask::kEmbed ? EncoderTask::kEmbed : EncoderTask::kRerank;
}

struct AuditArguments : ModelArguments {
  std::optional<AuditTask> task;
  ServerPair servers;
  ReportArguments report;
  bool is_thorough = false;
  std::vector<std::string> only;
  std::optional<size_t> words;
  std::optional<size_t> generate;
  std::optional<size_t> pressure;
  std::optional<std::string> replay_file;
};

void show_condition(std::string_view name) {
  if (is_terminal(stderr)) notice(fmt::format("trying {}", name));
}

audit::Report audit_servers(const AuditArguments& audit) {
  const ServerPair& servers = audit.servers;
  const audit::Workload usual = audit.is_thorough ? kThoroughWorkload : audit::Workload();
  audit::RemoteOptions options = {
      .workload = {audit.words.value_or(usual.words), audit.generate.value_or(usual.output_tokens),
                   audit.pressure.value_or(usual.pressure_prompts)},
      .seed = servers.seed_or_random(),
      .only = audit.only,
      .on_condition = show_condition};
  if (audit.replay_file) {
    const std::string text = read_text(*audit.replay_file).text;
    options.replay =
        with_subject(*audit.replay_file, [&] { return audit::read_conversation(text); });
  }
  const audit::Address first = servers.address_of(servers.first);
  std::optional<audit::Address> second;
  if (servers.second.url) second = servers.address_of(servers.second);
  std::optional<EncoderTask> task = encoder_task_named(audit.task);
  // Only encoders have these conditions.
  const auto names = [&](const char* name) { return std::ranges::count(audit.only, name) > 0; };
  if (!audit.task && (names("batch") || names("order"))) task = audit::encoder_task_of(first);
  if (task) return audit::audit_encoder_server(first, second, *task, options);
  try {
    return second ? audit::compare_servers(first, *second, options)
                  : audit::audit_server(first, options);
  } catch (const audit::Refusal&) {
    if (!audit.task) task = audit::encoder_task_of(first);
    if (!task) throw;
    return audit::audit_encoder_server(first, second, *task, options);
  }
}

audit::Report audit_in_process(const AuditArguments& audit) {
  LoadOptions load = {.progress = progress_bar(), .notice = notice};
  const audit::LocalOptions options = {audit.is_thorough, audit.only, show_condition};
  const bool encodes =
      audit.task ? audit.task != AuditTask::kGenerate
                 : !abilities_of(open_before_engine(audit.model, audit.engine, load)).generates;
  return encodes ? audit::audit_encoder(audit.model, encoder_task_named(audit.task), audit.engine,
                                        load, options)
                 : audit::audit_model(audit.model, audit.engine, load, options);
}

int run_audit(const AuditArguments& audit) {
  if (audit.servers.first.url)
    return deliver(audit.report, audit::Requirement::kRounding,
                   [&] { return audit_servers(audit); });
  return deliver(audit.report, audit::Requirement::kExact, [&] {
    audit::Report report = audit_in_process(audit);
    report.setup = setup_of(audit.model, audit.engine);
    return report;
  });
}

}  // namespace

void define_audit(Command& command) {
  command.describe(
      "audit", "Check that no cache, batch or draft changes an answer, here or on a server",
      {"lockstep audit MODEL", "lockstep audit --url http://localhost:8080 --html report.html",
       "lockstep audit --url http://localhost:8080 --against http://localhost:8081"});
  AuditArguments& audit = command.runs(run_audit);
  command.model(audit.model);
  command.toggle("--thorough", audit.is_thorough, "Longer prompts and outputs, and more settings");
  command.repeated("--only", "CONDITION", "Try just this one",
                   [&audit](const std::string& name) { audit.only.push_back(name); });
  command.choice<AuditTask>("--task", audit.task, kAuditTaskNames,
                            "What to audit [the first of these that it does]");
  command.toggle("--json", audit.report.json, "Print the report as JSON");
  add_report_flags(command, audit.report, "[exact; for a server, rounding]");
  add_engine_flags(command, audit.engine);
  add_server_flags(command, audit.servers);
  command.whole("--words", audit.words, 9, kMaxAuditWords, "In a prompt [300]");
  command.whole("--generate", audit.generate, 2, 4096, "Tokens in an output [16]");
  command.whole("--pressure", audit.pressure, 1, 500, "Prompts that are sent to evict another [8]");
  command.text("--replay", audit.replay_file, "FILE",
               "Also replay a conversation, looking for loops and invalid tool calls");
}

}  // namespace lockstep::cli
