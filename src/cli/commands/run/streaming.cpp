#include "cli/commands/run/streaming.h"

#include <utility>

#include "base/error.h"
#include "base/json_value.h"
#include "base/platform/signals.h"
#include "base/platform/terminal.h"
#include "cli/terminal/output.h"
#include "cli/terminal/word_wrapper.h"

namespace lockstep::cli {
namespace {

// Prints a reply's parts: the answer on standard output, and reasoning as an aside.
class ReplyPrinter {
 public:
  ReplyPrinter(const RunModel& model, const RunSettings& settings)
      : is_silent_(model.arguments().json),
        is_free_text_(model.prompter().schema.empty()),
        // A line break inside one of its strings would make JSON invalid.
        wraps_(settings.wraps && is_free_text_) {}

  void show(const std::vector<ReplyPart>& parts) {
    if (is_silent_) return;
    for (const ReplyPart& part : parts) {
      if (!is_free_text_ || part.kind != ReplyPart::Kind::kReasoning) continue;
      print_aside(for_terminal(part.text, reasoning_));
      is_reasoning_ = true;
    }
    const std::string text = answer_in(parts);
    if (!text.empty() && std::exchange(is_reasoning_, false))
      print_aside(reasoning_.finish() + "\n\n");
    print(is_shown_ ? for_terminal(text, answer_) : text);
  }

  void finish() {
    print_aside(reasoning_.finish());
    print(answer_.finish());
  }

 private:
  std::string for_terminal(std::string_view text, WordWrapper& wrapper) const {
    const std::string safe = printable(text, "\n\t");
    return wraps_ ? wrapper.push(safe, terminal_columns()) : safe;
  }

  bool is_silent_;
  bool is_free_text_;
  bool wraps_;
  bool is_shown_ = is_terminal(stdout);
  bool is_reasoning_ = false;
  WordWrapper reasoning_;
  WordWrapper answer_;
};

Result generate_aloud(RunModel& model, const Request& request, const RunSettings& settings,
                      ReceiptFile& receipts) {
  const Interrupt interrupt;
  const ProgressCallback progress = progress_bar();
  const size_t total = request.prompt.size();
  const std::string_view label = request.images.empty() ? "prompt" : "images and prompt";
  const auto report = [&](size_t done) {
    if (progress) progress({label, done, total, ProgressUnit::kTokens});
  };
  ReplyReader reader(request.format);
  ReplyPrinter printer(model, settings);
  std::string answer;
  const auto show = [&](const std::vector<ReplyPart>& parts) {
    printer.show(parts);
    answer += answer_in(parts);
  };
  Generation generation = model.engine().submit(request);
  report(0);
  while (const std::optional<Update> update = generation.next(std::chrono::milliseconds(50))) {
    if (Interrupt::happened()) generation.cancel();
    report(update->prompt_tokens_done);
    show(reader.push(update->text));
  }
  report(total);
  Result result = generation.wait();
  show(reader.finish(result.finish_reason));
  printer.finish();
  if (request.wants_receipt) receipts.add(generation.receipt());
  result.text = std::move(answer);
  return result;
}

void explain_early_end(RunModel& model, const Request& request, const Result& result) {
  if (result.finish_reason == FinishReason::kContextFull) {
    notice(fmt::format("the answer was cut short: the context of {} tokens is full",
                       model.engine().limits().context_tokens));
  }
  if (result.finish_reason == FinishReason::kMaxTokens && !request.stop.max_tokens) {
    notice("the answer reached the checkpoint's default length; --max-tokens allows more");
  }
  if (result.finish_reason == FinishReason::kMaxTokens && request.stop.max_tokens &&
      result.reasoning_tokens > 0 && result.text.empty()) {
    notice("--max-tokens ran out during the reasoning, before any answer");
  }
  if (!model.prompter().schema.empty() && result.finish_reason != FinishReason::kEndToken) {
    notice("the answer ended early, so it may not follow the schema");
  }
}

std::string speed_text(const Result& result, size_t context_tokens) {
  // The first token comes from the prompt's last step, so its time is the prompt's.
  const bool has_rate = result.output_tokens > 1 && result.output_seconds > 0;
  const std::string rate =
      has_rate ? fmt::format(" at {:.1f} tokens/s",
                             static_cast<double>(result.output_tokens - 1) / result.output_seconds)
               : "";
  return fmt::format(
      "answer {}{}; prompt {} ({} cached) in {:.2f} s; context {} of {}", result.tokens.size(),
      rate, result.prompt_tokens, result.cached_tokens, result.prompt_seconds,
      std::min(context_tokens, result.prompt_tokens + result.tokens.size()), context_tokens);
}

}  // namespace

Result stream_answer(RunModel& model, const Request& request, const RunSettings& settings,
                     ReceiptFile& receipts) {
  Result result = generate_aloud(model, request, settings, receipts);
  const Engine& engine = model.engine();
  print(model.arguments().json ? answer_line(Json::object(), engine, request, result) : "\n");
  if (settings.is_verbose) notice(speed_text(result, engine.limits().context_tokens));
  explain_early_end(model, request, result);
  return result;
}

}  // namespace lockstep::cli
