#include "cli/terminal/output.h"

#include <cerrno>
#include <cstdio>
#include <optional>

#include "base/error.h"
#include "base/message_text.h"
#include "base/platform/terminal.h"
#include "base/stopwatch.h"

namespace lockstep::cli {
namespace {

constexpr std::string_view kClearLine = "\r\x1b[K";

void print_to_error(std::string_view text) { write_to_stream(stderr, text); }

std::string describe(const Progress& progress) {
  constexpr size_t kBarColumns = 20;
  if (progress.total == kUnknownTotal)
    return fmt::format("{}: {} tokens", printable(progress.label), progress.done);
  const size_t percent = progress.done * 100 / progress.total;
  const std::string amounts =
      progress.unit == ProgressUnit::kBytes
          ? fmt::format("{} of {}", format_bytes(progress.done), format_bytes(progress.total))
          : fmt::format("{} of {} tokens", progress.done, progress.total);
  return fmt::format("{} [{:<{}}] {:>3}%  {}", printable(progress.label),
                     std::string(percent * kBarColumns / 100, '='), kBarColumns, percent, amounts);
}

class ProgressBar {
 public:
  void operator()(const Progress& progress) {
    if (progress.done >= progress.total) {
      if (is_drawn_) print_to_error(kClearLine);
      *this = {};
      return;
    }
    if (!since_drawn_) since_drawn_.emplace();
    // A prompt reports only between chunks, which may take seconds, so a long one shows at once.
    const bool is_long = progress.unit == ProgressUnit::kTokens && progress.total > 256;
    if (!is_long && since_drawn_->seconds() < 0.1) return;
    print_to_error(
        fmt::format("{}{}", kClearLine, describe(progress).substr(0, terminal_columns() - 1)));
    since_drawn_.emplace();
    is_drawn_ = true;
  }

 private:
  std::optional<Stopwatch> since_drawn_;  // or since the first report
  bool is_drawn_ = false;
};

}  // namespace

void print(std::string_view text) {
  if (!write_to_stream(stdout, text)) fail_system(errno, "write to", "standard output");
}

void print_aside(std::string_view text) {
  if (is_terminal(stderr)) print_to_error(printable(text, "\n\t"));
}

void notice(std::string_view text) {
  const bool may_have_bar = is_terminal(stderr);
  print_to_error(fmt::format("{}lockstep: {}\n", may_have_bar ? kClearLine : "", printable(text)));
}

bool try_to_log(std::string_view line) {
  return write_error_at_once(fmt::format("{}{}", is_terminal(stderr) ? kClearLine : "", line));
}

ProgressCallback progress_bar() {
  if (!is_terminal(stderr)) return {};
  return ProgressBar();
}

}  // namespace lockstep::cli
