// `lockstep pull`, and the downloads that the other commands make on the way.
#include "cli/commands.h"
#include "cli/terminal.h"
#include "formats/hub/hub.h"
#include "models/model.h"

namespace lockstep::cli {
namespace {

HubRequest hub_request() {
  HubRequest request;
  request.progress = progress_bar();
  request.notice = notice;
  request.before_weights = [](const std::filesystem::path& folder) {
    require_supported_architecture(open_checkpoint(folder, CheckpointParts::kSettings));
  };
  return request;
}

}  // namespace

Checkpoint open_model(const std::string& model, CheckpointParts parts) {
  HubRequest request = hub_request();
  if (parts == CheckpointParts::kSettings) request.files = HubFiles::kWithoutWeights;
  return open_checkpoint(resolve_model(model, request), parts);
}

int pull(const Arguments& arguments) {
  HubRequest request = hub_request();
  request.refresh = true;
  print(resolve_model(arguments.model, request).string() + "\n");
  return 0;
}

}  // namespace lockstep::cli
