// One line from the terminal. A build has one of two kinds: libedit's, or the terminal's own.
#pragma once

#include <memory>
#include <optional>
#include <string>

namespace lockstep::cli {

class LineReader {
 public:
  virtual ~LineReader() = default;

  // With its line break, unless the input ends there. Nothing at the end, or after Ctrl-C.
  virtual std::optional<std::string> read(const std::string& prompt) = 0;
  // Whether input follows the last line within 20 ms, which is too quick for typing.
  virtual bool is_being_pasted() = 0;
  virtual void remember(const std::string& /*message*/) {}
};

std::unique_ptr<LineReader> make_line_reader();

}  // namespace lockstep::cli
