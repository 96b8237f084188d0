// `lockstep run`: one answer, or a chat.
#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/platform/terminal.h"
#include "cli/commands/commands.h"
#include "cli/commands/run/answers.h"
#include "cli/commands/run/chat.h"
#include "cli/commands/run/conversation.h"
#include "cli/terminal/output.h"
#include "engine/sampling/sampler.h"
#include "server/models/sources.h"

namespace lockstep::cli {
namespace {

constexpr int kInterruptedExit = 130;

size_t count_standard_inputs(std::span<const std::string> paths) {
  return std::ranges::count(paths, "-") + std::ranges::count(paths, "/dev/stdin");
}

// How many of the files that the flags name are standard input.
size_t count_standard_inputs(const RunArguments& arguments) {
  std::vector<std::string> paths = arguments.files;
  for (const auto& path :
       {arguments.batch_file, arguments.schema_file, arguments.chat.template_file})
    paths.push_back(path.value_or(""));
  return count_standard_inputs(paths) + count_standard_inputs(arguments.images);
}

// The files come first, so that questions about one file share its cached prefix.
std::string read_prompt(const RunArguments& arguments) {
  if (!arguments.files.empty()) {
    const std::string question = arguments.prompt.value_or("");
    return read_prompt_files(arguments.files) + (question.empty() ? "" : "\n\n") + question;
  }
  if (arguments.prompt) return *arguments.prompt;
  if (count_standard_inputs(arguments.images) > 0) return "";
  std::string text = read_standard_input(kMaxInputBytes);
  if (text.empty() && arguments.images.empty()) {
    fail(ErrorKind::kInvalidArgument,
         "standard input is empty; give a PROMPT, or chat on a terminal");
  }
  return text;
}

// The path "-" stands for standard input.
std::vector<Image> read_pictures(std::span<const std::string> paths) {
  if (paths.size() > kMaxRequestImages)
    fail(ErrorKind::kLimit, "there are {} images; the limit is {}", paths.size(),
         kMaxRequestImages);
  std::vector<Image> images;
  for (const std::string& path : paths)
    images.push_back(Image::from_file(path == "-" ? "/dev/stdin" : path));
  return images;
}

// Scripts run the command in loops that read standard input themselves, so it is left alone.
bool warn_of_unread_input() {
  if (!has_unread_standard_input()) return false;
  notice("standard input was not read; --file - adds it to the prompt, and </dev/null hides this");
  return true;
}

// One of Ollama's models brings its Modelfile's settings, which the flags override.
RunArguments with_modelfile(RunArguments arguments) {
  const server::ModelSettings flags = {
      .service = {.sampling = arguments.sampling, .stop = arguments.stop}};
  const server::ServiceOptions found =
      server::named_offer(arguments.model, flags, std::identity()).settings.service;
  arguments.sampling = found.sampling;
  arguments.stop = found.stop;
  if (!found.system.empty()) arguments.model_system = found.system;
  return arguments;
}

int run(const RunArguments& given) {
  validate(given.sampling, SIZE_MAX);
  const RunArguments arguments = with_modelfile(given);
  const size_t standard_inputs = count_standard_inputs(arguments);
  if (standard_inputs > 1)
    fail(ErrorKind::kInvalidArgument, "standard input is named twice, but can be read only once");
  if (arguments.batch_file) return run_batch(arguments);
  // A file that cannot be read is reported before a model is fetched.
  const bool has_prompt =
      arguments.prompt || !arguments.files.empty() || count_standard_inputs(arguments.images) > 0;
  Turn question = {"user", has_prompt ? read_prompt(arguments) : "",
                   read_pictures(arguments.images)};
  const bool is_chat = !has_prompt && is_terminal(stdin);
  Conversation conversation(arguments, is_chat);
  if (!question.images.empty()) conversation.require_vision();
  if (is_chat) {
    conversation.load();
    hold_chat(conversation, std::move(question.images));
    return 0;
  }
  if (!has_prompt) question.text = read_prompt(arguments);
  const Question prepared = conversation.prepare(question);
  conversation.load();
  // A slow program before the pipe may write only while the answer is made, so look again after it.
  const bool looks_again = has_prompt && standard_inputs == 0 && !warn_of_unread_input();
  const FinishReason reason = conversation.answer(prepared).finish_reason;
  if (looks_again) warn_of_unread_input();
  return reason == FinishReason::kCancelled ? kInterruptedExit : 0;
}

}  // namespace

void define_run(Command& command) {
  command.describe(
      "run", "Answer one prompt, or chat",
      {R"(lockstep run MODEL "Why is the sky blue?")", "lockstep run MODEL --quant q8_0",
       R"(git diff | lockstep run MODEL --file - "Summarise this change")",
       R"(lockstep run HuggingFaceTB/SmolVLM-256M-Instruct --image photo.jpg "What is this?")",
       R"(lockstep run openai-community/gpt2 --raw "Once upon" --temperature 0.8 --seed 1)"});
  RunArguments& arguments = command.runs(run);
  command.model(arguments.model);
  command.once("PROMPT", arguments.prompt,
               "Without it or --file: a chat on a terminal, or else standard input");
  command.repeated("--file", "FILE", "Text to put before PROMPT, or - for standard input",
                   [&arguments](const std::string& path) { arguments.files.push_back(path); });
  command.repeated("--image", "FILE", "A JPEG, PNG or WebP picture to put before the text, or -",
                   [&arguments](const std::string& path) { arguments.images.push_back(path); });
  command.toggle("--json", arguments.json, "Print each answer as JSON, with its tokens and seed");
  command.toggle("--verbose", arguments.is_verbose, "After each answer, give its speed and length");
  command.set_to("--no-wrap", arguments.wraps, false, "Leave long lines to the terminal");
  command.toggle("--raw", arguments.raw, "Continue the prompt, with no chat template");
  command.text("--system", arguments.system, "TEXT", "The system message");
  add_template_flags(command, arguments.chat);
  command.excludes("--raw", {"--system", "--chat-template", "--chat-template-kwargs", "--date"});
  command.text("--batch", arguments.batch_file, "FILE",
               "Answer each line of a JSON Lines file, or of - for standard input");
  command.text("--session", arguments.session_file, "FILE",
               "Go on with the conversation in this file, and save each turn to it");
  command.text("--save-as", arguments.save_as, "FILE", "Save to this file instead");
  command.excludes("--batch", {"PROMPT", "--file", "--image", "--session", "--save-as"});
  command.text("--receipt", arguments.receipt_file, "FILE",
               "Write a record of each answer, which `lockstep verify` can check");
  add_parallel_flag(command, arguments.engine);
  command.text("--schema", arguments.schema_file, "FILE",
               "A JSON Schema that the answer must follow");
  add_sampling_flags(command, arguments.sampling, arguments.stop);
  add_engine_flags(command, arguments.engine);
}

}  // namespace lockstep::cli
