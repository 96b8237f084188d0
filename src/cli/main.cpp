// Runs a command, and turns what it raises into one line and an exit code.
#include "base/platform/signals.h"
#include "base/platform/terminal.h"
#include "cli/commands/commands.h"
#include "cli/terminal/output.h"
#include "library/status.h"

int main(int count, char** words) {
  using namespace lockstep;
  using namespace lockstep::cli;
  prepare_standard_streams();
  survive_file_size_limit();  // so that it is reported like a full disk
  try {
    return run_command_line(
        {define_run, define_serve, define_embed, define_rerank, define_score, define_logits,
         define_tokenize, define_bench, define_audit, define_verify, define_list, define_ps,
         define_pull, define_info, define_cache, define_rm, define_completion, define_help},
        count, words);
  } catch (const std::exception&) {
    const Failure failure = current_failure();
    notice(failure.message);
    return failure.status;
  }
}
