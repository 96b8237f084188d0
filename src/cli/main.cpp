// Runs a command, and turns what it raises into one line and an exit code.
#include <csignal>
#include <new>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/terminal.h"

namespace lockstep::cli {
namespace {

constexpr int kInternalErrorExit = 1;

int exit_code(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kInvalidArgument:
      return 2;
    case ErrorKind::kNotFound:
      return 3;
    case ErrorKind::kCorrupt:
      return 4;
    case ErrorKind::kUnsupported:
      return 5;
    case ErrorKind::kLimit:
      return 6;
    case ErrorKind::kAccessDenied:
      return 7;
    case ErrorKind::kNetwork:
      return 8;
    case ErrorKind::kSystem:
      return 9;
    case ErrorKind::kNumeric:
      return 10;
  }
  return kInternalErrorExit;
}

int dispatch(const Arguments& arguments) {
  switch (arguments.command) {
    case Command::kRun:
      return run(arguments);
    case Command::kServe:
      return serve(arguments);
    case Command::kLogits:
      return logits(arguments);
    case Command::kTokenize:
      return tokenize(arguments);
    case Command::kBench:
      return bench(arguments);
    case Command::kPull:
      return pull(arguments);
    case Command::kInfo:
      return info(arguments);
  }
  return kInternalErrorExit;
}

}  // namespace
}  // namespace lockstep::cli

int main(int count, char** words) {
  using namespace lockstep;
  std::signal(SIGXFSZ, SIG_IGN);  // a limit on file sizes is reported like a full disk
  try {
    const std::optional<cli::Arguments> arguments = cli::parse_arguments(count, words);
    return arguments ? cli::dispatch(*arguments) : 0;
  } catch (const Error& error) {
    cli::notice(error.what());
    return cli::exit_code(error.kind());
  } catch (const std::bad_alloc&) {
    cli::notice("out of memory");
    return cli::exit_code(ErrorKind::kSystem);
  } catch (const std::exception& error) {
    cli::notice(error.what());
    return cli::kInternalErrorExit;
  }
}
