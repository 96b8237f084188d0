#include <cstdio>

#include "base/platform/terminal.h"
#include "cli/terminal/line_reader.h"

namespace lockstep::cli {
namespace {

// The terminal itself handles Backspace, and hands over a line at a time.
class PlainReader final : public LineReader {
 public:
  std::optional<std::string> read(const std::string& prompt) override {
    write_to_stream(stderr, prompt);
    return read_terminal_line();
  }

  bool is_being_pasted() override { return has_standard_input(20); }
};

}  // namespace

std::unique_ptr<LineReader> make_line_reader() { return std::make_unique<PlainReader>(); }

}  // namespace lockstep::cli
