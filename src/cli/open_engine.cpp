// An engine as the command line asks for it.
#include "cli/commands.h"
#include "cli/terminal.h"

namespace lockstep::cli {

Engine open_engine(const Arguments& arguments, const EngineOptions& options) {
  LoadOptions load = {.progress = progress_bar(), .notice = notice};
  if (arguments.chat.template_file)
    load.chat_template = read_text_file(*arguments.chat.template_file, kMaxInputBytes);
  return Engine(arguments.model, options, load);
}

}  // namespace lockstep::cli
