#include <histedit.h>

#include <cstdio>

#include "base/error.h"
#include "base/platform/terminal.h"
#include "cli/terminal/line_reader.h"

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

class LibeditReader final : public LineReader {
 public:
  LibeditReader() : history_(history_init(), history_end), editor_(start_editor(), el_end) {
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

  std::optional<std::string> read(const std::string& prompt) override {
    prompt_ = prompt;
    int length = 0;
    const char* line = el_gets(editor_.get(), &length);
    return line != nullptr ? std::optional<std::string>(line) : std::nullopt;
  }

  bool is_being_pasted() override {
    el_set(editor_.get(), EL_PREP_TERM, 1);  // so that a line without its end counts as input
    if (has_standard_input(20)) return true;
    el_set(editor_.get(), EL_PREP_TERM, 0);
    return false;
  }

  void remember(const std::string& message) override {
    HistEvent event;
    ::history(history_.get(), &event, H_ENTER, message.c_str());
  }

 private:
  std::unique_ptr<History, void (*)(History*)> history_;
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_;
  std::string prompt_;
};

}  // namespace

std::unique_ptr<LineReader> make_line_reader() { return std::make_unique<LibeditReader>(); }

}  // namespace lockstep::cli
