// Reading a chat's messages and other replies from a terminal, with editing and history.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cli/terminal/line_reader.h"

namespace lockstep::cli {

class LineEditor {
 public:
  // A line that ends in a backslash goes on in the next, as do pasted lines. Ctrl-C drops what has
  // been typed. Returns nothing at the end of the input.
  std::optional<std::string> read_message();
  // Whether the user answers "y" or "yes". Anything else is a no, as are Ctrl-C and Ctrl-D.
  bool confirm(const std::string& question);

 private:
  std::unique_ptr<LineReader> reader_ = make_line_reader();
};

}  // namespace lockstep::cli
