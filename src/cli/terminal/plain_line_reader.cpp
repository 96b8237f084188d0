#include <cstdio>

#include "base/platform/signals.h"
#include "base/platform/system.h"
#include "cli/terminal/line_reader.h"

namespace lockstep::cli {
namespace {

// The terminal itself handles Backspace, and hands over a line at a time.
class PlainReader final : public LineReader {
 public:
  std::optional<std::string> read(const std::string& prompt) override {
    constexpr int kPollMilliseconds = 50;
    std::fputs(prompt.c_str(), stderr);
    // A read would start again after Ctrl-C, so it begins only once there is a line.
    while (is_terminal(stdin) && !has_standard_input(kPollMilliseconds)) {
      if (Interrupt::happened()) return std::nullopt;
    }
    std::string line;
    for (int byte = 0; !line.ends_with('\n') && (byte = std::getchar()) != EOF;)
      line += static_cast<char>(byte);
    std::clearerr(stdin);
    return line.empty() ? std::nullopt : std::optional(line);
  }

  bool is_being_pasted() override { return has_standard_input(20); }
};

}  // namespace

std::unique_ptr<LineReader> make_line_reader() { return std::make_unique<PlainReader>(); }

}  // namespace lockstep::cli
