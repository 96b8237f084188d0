// `lockstep pull`.
#include "cli/commands/commands.h"
#include "cli/terminal/output.h"
#include "engine/loading/small_drafter.h"

namespace lockstep::cli {
namespace {

struct PullArguments {
  std::string model;
  bool force = false;
};

void suggest_drafter(const std::filesystem::path& path) {
  try {
    const Checkpoint checkpoint = open_checkpoint(path);
    const DrafterAdvice advice = advise_drafter(checkpoint, inspect_model(checkpoint, {}));
    if (!advice.name.empty() && !advice.is_downloaded) notice(advice.text());
  } catch (const Error&) {
    return;  // what was pulled does not generate, so it needs no drafter
  }
}

int pull(const PullArguments& arguments) {
  HubRequest request = hub_request();
  request.refresh = true;
  const std::filesystem::path path = arguments.force
                                         ? resolve_model(arguments.model, request).path
                                         : fetch_model(arguments.model, request, ModelUse::kAny);
  print(path.string() + "\n");
  suggest_drafter(path);
  return 0;
}

}  // namespace

void define_pull(Command& command) {
  command.describe("pull", "Download or update a model, and print its path",
                   {"lockstep pull MODEL"});
  PullArguments& arguments = command.runs(pull);
  command.model(arguments.model);
  command.toggle("--force", arguments.force, "Download even a model that is not supported");
}

}  // namespace lockstep::cli
