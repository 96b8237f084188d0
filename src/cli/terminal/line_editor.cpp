#include "cli/terminal/line_editor.h"

#include <histedit.h>

#include <cstdio>

#include "base/ascii.h"
#include "base/error.h"
#include "base/platform/signals.h"
#include "base/platform/system.h"

namespace lockstep::cli {
namespace {

// libedit drops what the locale cannot decode, and models read UTF-8 in any locale.
EditLine* start_editor() {
  use_utf8_locale();
  return el_init("lockstep", stdin, stderr, stderr);
}

char* prompt_of(EditLine* editor) {
  void* prompt = nullptr;
  el_get(editor, EL_CLIENTDATA, &prompt);
  return static_cast<std::string*>(prompt)->data();
}

// Input that follows Enter within 20 ms is too quick for typing, so it must be pasted.
bool is_being_pasted(EditLine* editor) {
  el_set(editor, EL_PREP_TERM, 1);  // so that a line without its end counts as input
  if (has_standard_input(20)) return true;
  el_set(editor, EL_PREP_TERM, 0);
  return false;
}

}  // namespace

LineEditor::LineEditor() : history_(history_init(), history_end), editor_(start_editor(), el_end) {
  if (!history_ || !editor_) fail(ErrorKind::kSystem, "cannot start the line editor");
  HistEvent event;
  ::history(history_.get(), &event, H_SETSIZE, 1000);
  el_set(editor_.get(), EL_CLIENTDATA, &prompt_);
  el_set(editor_.get(), EL_PROMPT, prompt_of);
  el_set(editor_.get(), EL_EDITOR, "emacs");
  el_set(editor_.get(), EL_SIGNAL, 1);
  el_set(editor_.get(), EL_HIST, ::history, history_.get());
  el_set(editor_.get(), EL_BIND, "\t", "ed-insert", nullptr);
  el_set(editor_.get(), EL_BIND, "\x1b[3~", "ed-delete-next-char", nullptr);
  el_source(editor_.get(), nullptr);
}

std::optional<std::string> LineEditor::read_message() {
  std::string message;
  for (;;) {
    prompt_ = message.empty() ? ">>> " : "... ";
    const Interrupt interrupt;
    int length = 0;
    const char* line = el_gets(editor_.get(), &length);
    if (line == nullptr) {
      std::fputc('\n', stderr);
      if (!Interrupt::happened()) return message.empty() ? std::nullopt : std::optional(message);
      message.clear();
      continue;
    }
    message += line;
    if (is_being_pasted(editor_.get())) continue;
    if (!message.ends_with("\\\n")) break;
    message.erase(message.size() - 2, 1);
  }
  if (message.ends_with('\n')) message.pop_back();
  HistEvent event;
  if (!message.empty()) ::history(history_.get(), &event, H_ENTER, message.c_str());
  return message;
}

bool LineEditor::confirm(const std::string& question) {
  prompt_ = question + " [y/N] ";
  const Interrupt interrupt;
  int length = 0;
  const char* line = el_gets(editor_.get(), &length);
  if (line == nullptr) std::fputc('\n', stderr);
  std::string reply = lower_case(line == nullptr ? "" : line);
  std::erase_if(reply, [](char c) { return c == ' ' || c == '\n' || c == '\r'; });
  return reply == "y" || reply == "yes";
}

}  // namespace lockstep::cli
