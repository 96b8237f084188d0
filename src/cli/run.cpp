// `lockstep run`: one answer, or a chat.
#include <unistd.h>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/json_line.h"
#include "cli/line_editor.h"
#include "cli/terminal.h"
#include "engine/generator.h"
#include "engine/model_text.h"
#include "engine/sampling/sampler.h"

namespace lockstep::cli {
namespace {

// In the order of FinishReason.
constexpr std::string_view kFinishNames[] = {"end_token", "stop_string", "max_tokens",
                                             "context_full", "cancelled"};

std::optional<ChatTemplate> choose_template(const Checkpoint& checkpoint, const RunArguments& run) {
  if (run.raw) return std::nullopt;
  std::optional<std::string> source;
  if (run.chat_template) source = read_text_file(*run.chat_template, kMaxInputBytes);
  std::optional<ChatTemplate> chat_template = load_chat_template(checkpoint, source);
  if (!chat_template && run.system) {
    fail(ErrorKind::kInvalidArgument,
         "--system needs a chat template, and the model has none; give one with --chat-template");
  }
  return chat_template;
}

class Conversation {
 public:
  Conversation(const Arguments& arguments, const Checkpoint& checkpoint)
      : arguments_(arguments),
        runtime_(checkpoint, arguments.engine),
        tokenizer_(load_tokenizer(checkpoint)),
        template_(choose_template(checkpoint, arguments.run)),
        generator_(runtime_, tokenizer_, read_generation_defaults(checkpoint)) {
    clear();
  }

  void load() {
    runtime_.load(progress_bar());
    if (!template_ && !arguments_.run.raw) {
      notice("the model has no chat template, so it continues the text, as with --raw");
    }
    if (runtime_.context_tokens() > runtime_.model().context_tokens) {
      notice(fmt::format("the model was trained for {} tokens; answers beyond them may be poor",
                         runtime_.model().context_tokens));
    }
  }

  void clear() {
    messages_.clear();
    if (arguments_.run.system) messages_.push_back({"system", *arguments_.run.system});
  }

  // The checked request that would answer `text`. The conversation is not changed.
  [[nodiscard]] GenerationRequest prepare(const std::string& text) const {
    const RunArguments& run = arguments_.run;
    GenerationRequest request = {
        .sampling = run.sampling, .stop = run.stop, .continues_prompt = !template_};
    if (template_) {
      std::vector<ChatMessage> messages = messages_;
      messages.push_back({"user", text});
      request.prompt =
          tokenizer_.encode(template_->render({.messages_json = messages_to_json(messages),
                                               .variables_json = run.template_variables,
                                               .now = run.date}));
    } else {
      request.prompt = tokenizer_.add_special_tokens(tokenizer_.encode(text));
    }
    generator_.validate(request);
    return request;
  }

  FinishReason answer(const std::string& text, GenerationRequest request) {
    const Interrupt interrupt;
    request.is_cancelled = Interrupt::happened;
    request.progress = progress_bar();
    if (!arguments_.json) {
      request.on_text = [is_terminal = ::isatty(STDOUT_FILENO) != 0](std::string_view piece) {
        print(is_terminal ? printable(piece, "\n\t") : piece);
      };
    }
    const GenerationResult result = generator_.generate(request);
    print(arguments_.json ? describe(request, result) : "\n");
    if (result.finish_reason == FinishReason::kContextFull) {
      notice(fmt::format("the answer was cut short: the context of {} tokens is full",
                         runtime_.context_tokens()));
    }
    if (result.finish_reason == FinishReason::kMaxTokens && !request.stop.max_tokens) {
      notice("the answer reached the checkpoint's default length; --max-tokens allows more");
    }
    if (!result.tokens.empty()) {
      messages_.push_back({"user", text});
      messages_.push_back({"assistant", result.text});
    }
    return result.finish_reason;
  }

 private:
  static std::string describe(const GenerationRequest& request, const GenerationResult& result) {
    return JsonLine()
        .text("text", result.text)
        .tokens("tokens", result.tokens)
        .text("finish_reason", kFinishNames[static_cast<size_t>(result.finish_reason)])
        .whole("seed", result.seed)
        .whole("prompt_tokens", request.prompt.size())
        .whole("cached_tokens", result.cached_tokens)
        .whole("completion_tokens", result.tokens.size())
        .real("prompt_seconds", result.prompt_seconds)
        .real("completion_seconds", result.output_seconds)
        .line();
  }

  const Arguments& arguments_;
  Runtime runtime_;
  Tokenizer tokenizer_;
  std::optional<ChatTemplate> template_;
  Generator generator_;
  std::vector<ChatMessage> messages_;
};

void chat(Conversation& conversation) {
  notice("Ctrl-C stops an answer, /clear starts over, and Ctrl-D or /exit leaves");
  LineEditor editor;
  while (const std::optional<std::string> text = editor.read_message()) {
    if (*text == "/exit") return;
    if (*text == "/clear") conversation.clear();
    if (*text == "/clear" || text->empty()) continue;
    std::optional<GenerationRequest> request;
    try {
      request = conversation.prepare(*text);
    } catch (const Error& error) {
      notice(error.what());  // the conversation so far is kept
      continue;
    }
    conversation.answer(*text, std::move(*request));
  }
}

}  // namespace

int run(const Arguments& arguments) {
  validate(arguments.run.sampling, SIZE_MAX);
  Conversation conversation(arguments, open_model(arguments.model));
  if (!arguments.run.prompt && ::isatty(STDIN_FILENO) != 0) {
    conversation.load();
    chat(conversation);
    return 0;
  }
  const std::string text = arguments.run.prompt
                               ? *arguments.run.prompt
                               : read_all(STDIN_FILENO, "standard input", kMaxInputBytes);
  if (text.empty() && !arguments.run.prompt) {
    fail(ErrorKind::kInvalidArgument,
         "standard input is empty; give a PROMPT, or chat on a terminal");
  }
  GenerationRequest request = conversation.prepare(text);
  conversation.load();
  const FinishReason reason = conversation.answer(text, std::move(request));
  return reason == FinishReason::kCancelled ? kInterruptedExit : 0;
}

}  // namespace lockstep::cli
