#include "cli/terminal/line_editor.h"

#include <cstdio>

#include "base/ascii.h"
#include "base/platform/signals.h"

namespace lockstep::cli {

std::optional<std::string> LineEditor::read_message() {
  std::string message;
  for (;;) {
    const Interrupt interrupt;
    const std::optional<std::string> line = reader_->read(message.empty() ? ">>> " : "... ");
    if (!line) {
      std::fputc('\n', stderr);
      if (!Interrupt::happened()) return message.empty() ? std::nullopt : std::optional(message);
      message.clear();
      continue;
    }
    message += *line;
    if (reader_->is_being_pasted()) continue;
    if (!message.ends_with("\\\n")) break;
    message.erase(message.size() - 2, 1);
  }
  if (message.ends_with('\n')) message.pop_back();
  if (!message.empty()) reader_->remember(message);
  return message;
}

bool LineEditor::confirm(const std::string& question) {
  const Interrupt interrupt;
  const std::optional<std::string> line = reader_->read(question + " [y/N] ");
  if (!line) std::fputc('\n', stderr);
  std::string reply = lower_case(line.value_or(""));
  std::erase_if(reply, [](char c) { return c == ' ' || c == '\n' || c == '\r'; });
  return reply == "y" || reply == "yes";
}

}  // namespace lockstep::cli
