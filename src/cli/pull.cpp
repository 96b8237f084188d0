// `lockstep pull`, and the downloads that the other commands make on the way.
#include "cli/commands.h"
#include "cli/terminal.h"

namespace lockstep::cli {

HubRequest hub_request(HubFiles files) {
  return {.files = files, .progress = progress_bar(), .notice = notice};
}

int pull(const Arguments& arguments) {
  HubRequest request = hub_request();
  request.refresh = true;
  print(fetch_model(arguments.model, request).string() + "\n");
  return 0;
}

}  // namespace lockstep::cli
