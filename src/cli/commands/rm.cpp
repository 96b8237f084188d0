// `lockstep rm`: removes a model from the hub's cache.
#include "base/error.h"
#include "base/message_text.h"
#include "base/platform/terminal.h"
#include "cli/commands/commands.h"
#include "cli/terminal/line_editor.h"
#include "cli/terminal/output.h"
#include "formats/hub/removal.h"

namespace lockstep::cli {
namespace {

struct RmArguments {
  std::string model;
  bool is_confirmed = false;
};

bool confirm_removal(const RemovalPlan& plan) {
  constexpr size_t kMaxFilesShown = 20;
  std::string text =
      fmt::format("{} {}\n", plan.is_whole ? "Everything in" : "From", plan.folder.string());
  for (size_t i = 0; i < std::min(plan.files.size(), kMaxFilesShown); ++i)
    text += fmt::format("  {}\n", printable(plan.files[i]));
  if (plan.files.size() > kMaxFilesShown)
    text += fmt::format("  and {} more files\n", plan.files.size() - kMaxFilesShown);
  print_aside(text + "Other programs that use the hub's cache lose these files too.\n");
  return LineEditor().confirm(
      fmt::format("Remove {} ({})?", printable(plan.id), format_bytes(plan.bytes)));
}

int remove_download(const RmArguments& arguments) {
  const RemovalPlan plan = plan_removal(arguments.model);
  if (!arguments.is_confirmed) {
    if (!is_terminal(stdin) || !is_terminal(stderr)) {
      fail(ErrorKind::kInvalidArgument,
           "there is no terminal to ask on, so {} ({}) was not removed; add --yes to remove it",
           plan.id, format_bytes(plan.bytes));
    }
    if (!confirm_removal(plan)) {
      notice("nothing was removed");
      return 0;
    }
  }
  carry_out_removal(plan);
  print(fmt::format("removed {}, which freed {}\n", printable(plan.id), format_bytes(plan.bytes)));
  if (!plan.keepers.empty())
    notice(fmt::format("files were kept for {}, which `rm` also takes", list_text(plan.keepers)));
  return 0;
}

}  // namespace

void define_rm(Command& command) {
  command.describe("rm", "Remove a downloaded model",
                   {"lockstep rm MODEL", "lockstep rm unsloth/Qwen3-0.6B-GGUF:Q8_0 --yes"});
  RmArguments& arguments = command.runs(remove_download);
  command.required("MODEL", arguments.model, "ID",
                   "owner/name for all of its files, or owner/name:Q4_K_M for one GGUF model");
  command.toggle("-y,--yes", arguments.is_confirmed, "Do not ask first");
}

}  // namespace lockstep::cli
