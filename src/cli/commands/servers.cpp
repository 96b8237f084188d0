#include "cli/commands/servers.h"

#include <cstdlib>
#include <random>

#include "audit/report/report.h"
#include "base/atomic_file.h"
#include "base/message_text.h"
#include "cli/commands/commands.h"
#include "cli/terminal/output.h"

namespace lockstep::cli {

audit::Address ServerPair::address_of(const ServerArguments& server) const {
  const char* key = std::getenv(server.key_variable);
  return {server.url.value(), server.api_key.value_or(key != nullptr ? key : ""), server.name,
          timeout};
}

uint64_t ServerPair::seed_or_random() const { return seed.value_or(std::random_device()()); }

void add_server_flags(Command& command, ServerPair& servers,
                      const std::vector<std::string>& local_flags) {
  command.group("On servers");
  command.text("--url", servers.first.url, "URL", "An OpenAI-compatible server, instead of MODEL");
  command.text("--api-key", servers.first.api_key, "KEY", "Its key [$LOCKSTEP_API_KEY]");
  command.text("--name", servers.first.name, "NAME", "Its model [the first that it lists]");
  command.text("--against", servers.second.url, "URL2",
               "A second server, to compare with the first");
  command.text("--against-api-key", servers.second.api_key, "KEY",
               "Its key [$LOCKSTEP_AGAINST_API_KEY]");
  command.text("--against-name", servers.second.name, "NAME",
               "Its model [the first that it lists]");
  command.seconds("--timeout", servers.timeout, "The longest wait for one reply [600]");
  command.whole("--seed", servers.seed, 0, UINT64_MAX,
                "Of the prompts [random, so that they are new]");
  command.instead_of_model("--url", local_flags);
  for (const char* flag : {"--against-api-key", "--against-name"}) command.needs(flag, "--against");
}

void add_report_flags(Flags& flags, ReportArguments& report, const std::string& by_default) {
  flags.text("--html", report.html_file, "FILE", "Also write a report with plots");
  flags.choice<audit::Requirement>("--require", report.requirement, audit::kRequirementNames,
                                   "The worst verdict that exits with 0 " + by_default);
}

// The page's file is opened first, so that a bad path fails before a long run.
int deliver(const ReportArguments& arguments, std::optional<audit::Requirement> by_default,
            FunctionRef<audit::Report()> run) {
  const auto requirement = arguments.requirement ? arguments.requirement : by_default;
  std::optional<AtomicFile> page;
  if (arguments.html_file) page.emplace(*arguments.html_file);
  audit::Report report = run();
  report.setup.emplace_back("version", version_text());
  const bool has_passed = !requirement || audit::meets(report, *requirement);
  if (arguments.json) {
    print(audit::json_of(report, has_passed));
  } else {
    print(audit::table_of(report));
    if (requirement && !page) print(audit::reproductions_of(report, *requirement));
  }
  if (page) {
    page->write(audit::page_of(report));
    page->commit();
  }
  if (has_passed) return 0;
  std::vector<std::string> failures;
  for (const audit::Finding& finding : report.findings) {
    if (finding.fails(*requirement)) failures.push_back(finding.condition);
  }
  notice(failures.empty() ? "no condition was exercised, so nothing has passed"
                          : fmt::format("short of {}: {}",
                                        audit::kRequirementNames[static_cast<size_t>(*requirement)],
                                        list_text(failures)));
  return kFailedCheckExit;
}

}  // namespace lockstep::cli
