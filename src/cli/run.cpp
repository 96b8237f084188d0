// `lockstep run`: one answer, or a chat.
#include <unistd.h>

#include "base/error.h"
#include "base/json_writer.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/line_editor.h"
#include "cli/terminal.h"
#include "engine/sampling/sampler.h"
#include "lockstep/engine.h"

namespace lockstep::cli {
namespace {

// In the order of FinishReason.
constexpr std::string_view kFinishNames[] = {"end_token", "stop_string", "max_tokens",
                                             "context_full", "cancelled"};

EngineOptions run_options(EngineOptions options, bool is_chat) {
  options.prefix_cache &= is_chat;  // one answer has nothing to reuse
  return options;
}

// Empty without --schema. It is checked before the model is fetched.
std::string read_schema(const std::optional<std::string>& file) {
  if (!file) return {};
  std::string schema = read_text_file(*file, kMaxInputBytes);
  with_subject(*file, [&] { return Engine::json_format(schema); });
  return schema;
}

class Conversation {
 public:
  Conversation(const Arguments& arguments, bool is_chat)
      : arguments_(arguments),
        schema_(read_schema(arguments.run.schema_file)),
        engine_(open_engine(arguments, run_options(arguments.engine, is_chat))),
        is_raw_(arguments.run.raw || !engine_.has_chat_template()) {
    if (is_raw_ && arguments.run.system) {
      fail(ErrorKind::kInvalidArgument,
           "--system needs a chat template, and the model has none; give one with --chat-template");
    }
    static_cast<void>(engine_.text_prompt(""));  // raises if the tokenizer is unusable
    clear();
  }

  void load() {
    engine_.load();
    if (is_raw_ && !arguments_.run.raw) {
      notice("the model has no chat template, so it continues the text, as with --raw");
    }
    if (const EngineLimits limits = engine_.limits();
        limits.context_tokens > limits.trained_tokens) {
      notice(fmt::format("the model was trained for {} tokens; answers beyond them may be poor",
                         limits.trained_tokens));
    }
  }

  void clear() {
    messages_.clear();
    if (arguments_.run.system) messages_.push_back({"system", *arguments_.run.system});
  }

  // The checked request that would answer `text`. The conversation is not changed.
  [[nodiscard]] Request prepare(const std::string& text) const {
    Request request;
    if (is_raw_) {
      request = {.prompt = engine_.text_prompt(text), .continues_prompt = true};
      if (!schema_.empty()) request.format = Engine::json_format(schema_);
    } else {
      std::vector<ChatMessage> messages = messages_;
      messages.push_back({"user", text});
      const ChatRequest chat = {.messages_json = messages_to_json(messages),
                                .variables_json = arguments_.chat.variables,
                                .now = arguments_.chat.date};
      request = schema_.empty() ? Request{.prompt = engine_.chat_prompt(chat)}
                                : engine_.chat_request(chat, {.schema_json = schema_});
    }
    request.sampling = arguments_.sampling;
    request.stop = arguments_.stop;
    engine_.validate(request);
    return request;
  }

  FinishReason answer(const std::string& text, const Request& request) {
    const Result result = stream(request);
    print(arguments_.json ? describe(result) : "\n");
    if (result.finish_reason == FinishReason::kContextFull) {
      notice(fmt::format("the answer was cut short: the context of {} tokens is full",
                         engine_.limits().context_tokens));
    }
    if (result.finish_reason == FinishReason::kMaxTokens && !request.stop.max_tokens) {
      notice("the answer reached the checkpoint's default length; --max-tokens allows more");
    }
    if (!schema_.empty() && result.finish_reason != FinishReason::kEndToken) {
      notice("the answer ended early, so it may not follow the schema");
    }
    if (!result.tokens.empty()) {
      messages_.push_back({"user", text});
      messages_.push_back({"assistant", result.text});
    }
    return result.finish_reason;
  }

 private:
  Result stream(const Request& request) {
    const Interrupt interrupt;
    const bool is_terminal = ::isatty(STDOUT_FILENO) != 0;
    const ProgressCallback progress = progress_bar();
    const size_t total = request.prompt.size();
    if (progress) progress({"prompt", 0, total, ProgressUnit::kTokens});
    // With a schema, the output is the JSON alone, without any reasoning before it.
    ReplyReader reader(request.format);
    std::string answer;
    const auto show = [&](const std::vector<ReplyPart>& parts) {
      for (const ReplyPart& part : parts) {
        if (part.kind != ReplyPart::Kind::kText) continue;
        answer += part.text;
        if (!arguments_.json) print(is_terminal ? printable(part.text, "\n\t") : part.text);
      }
    };
    Generation generation = engine_.submit(request);
    while (const std::optional<Update> update = generation.next(std::chrono::milliseconds(50))) {
      if (Interrupt::happened()) generation.cancel();
      if (progress) progress({"prompt", update->prompt_tokens_done, total, ProgressUnit::kTokens});
      show(reader.push(update->text));
    }
    if (progress) progress({"prompt", total, total, ProgressUnit::kTokens});
    show(reader.finish());
    Result result = generation.wait();
    result.text = std::move(answer);
    return result;
  }

  static std::string describe(const Result& result) {
    return JsonObject()
        .text("text", result.text)
        .tokens("tokens", result.tokens)
        .text("finish_reason", kFinishNames[static_cast<size_t>(result.finish_reason)])
        .whole("seed", result.seed)
        .whole("prompt_tokens", result.prompt_tokens)
        .whole("cached_tokens", result.cached_tokens)
        .whole("computed_tokens", result.computed_tokens)
        .whole("completion_tokens", result.tokens.size())
        .whole("drafted_tokens", result.drafted_tokens)
        .whole("accepted_tokens", result.accepted_tokens)
        .real("prompt_seconds", result.prompt_seconds)
        .real("completion_seconds", result.output_seconds)
        .line();
  }

  const Arguments& arguments_;
  std::string schema_;
  Engine engine_;
  bool is_raw_;
  std::vector<ChatMessage> messages_;
};

void chat(Conversation& conversation) {
  notice("Ctrl-C stops an answer, /clear starts over, and Ctrl-D or /exit leaves");
  LineEditor editor;
  while (const std::optional<std::string> text = editor.read_message()) {
    if (*text == "/exit") return;
    if (*text == "/clear") conversation.clear();
    if (*text == "/clear" || text->empty()) continue;
    std::optional<Request> request;
    try {
      request = conversation.prepare(*text);
    } catch (const Error& error) {
      notice(error.what());  // the conversation so far is kept
      continue;
    }
    conversation.answer(*text, *request);
  }
}

}  // namespace

int run(const Arguments& arguments) {
  validate(arguments.sampling, SIZE_MAX);
  const bool is_chat = !arguments.run.prompt && ::isatty(STDIN_FILENO) != 0;
  Conversation conversation(arguments, is_chat);
  if (is_chat) {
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
  const Request request = conversation.prepare(text);
  conversation.load();
  const FinishReason reason = conversation.answer(text, request);
  return reason == FinishReason::kCancelled ? kInterruptedExit : 0;
}

}  // namespace lockstep::cli
