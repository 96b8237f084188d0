#include "cli/commands/run/conversation.h"

#include <utility>

#include "base/error.h"
#include "base/platform/signals.h"
#include "base/platform/system.h"
#include "cli/commands/run/streaming.h"
#include "cli/terminal/output.h"
#include "engine/sampling/sampler.h"

namespace lockstep::cli {
namespace {

EngineOptions run_options(const RunArguments& arguments, bool is_chat) {
  EngineOptions options = arguments.engine;
  // A single answer needs the prefix cache only if its state is to be stored or saved.
  options.prefix_cache &=
      is_chat || options.has_stores() || arguments.session_file || arguments.save_as;
  return options;
}

// A tower or a trained drafter fits only the model that it was named with.
EngineOptions for_another_model(EngineOptions options) {
  options.mmproj.reset();
  if (options.draft != "none" && options.draft != "ngram") options.draft = EngineOptions().draft;
  return options;
}

void stop_if_interrupted() {
  // A tower loads later, on the engine's thread, where Ctrl-C means only the end of an answer.
  if (is_main_thread() && Interrupt::happened()) fail(ErrorKind::kSystem, "stopped by Ctrl-C");
}

std::optional<std::string> system_in(std::span<const Turn> turns) {
  if (turns.empty() || turns[0].role != "system") return std::nullopt;
  return turns[0].text;
}

}  // namespace

Conversation::Conversation(const RunArguments& arguments, bool is_chat)
    : arguments_(arguments),
      options_(run_options(arguments, is_chat)),
      settings_(arguments),
      session_(arguments.session_file, arguments.save_as),
      receipts_(arguments.receipt_file),
      model_(std::make_unique<RunModel>(arguments, options_)) {
  static_cast<void>(engine().text_prompt(""));  // raises if the tokenizer is unusable
  // A saved conversation must agree with --system, but may differ from a Modelfile.
  if (arguments.system) messages_ = model_->prompter().opening();
  session_.open(model_->engine(), messages_);
  if (messages_.empty()) messages_ = model_->prompter().opening();
}

void Conversation::change_model(const std::string& name) {
  const Interrupt interrupt;
  const auto progress = [bar = progress_bar()](const Progress& step) {
    stop_if_interrupted();
    if (bar) bar(step);
  };
  RunArguments arguments = arguments_;
  arguments.model = name;
  arguments.system = system();
  auto model = std::make_unique<RunModel>(
      arguments, name == arguments_.model ? options_ : for_another_model(options_), progress);
  if (has_images(messages_)) static_cast<void>(model->engine().image_marker());
  static_cast<void>(request_for(*model, messages_, {"user", "?"}));
  model->load();
  stop_if_interrupted();
  model_ = std::move(model);
  computed_ = {};
}

void Conversation::change_settings(const RunSettings& settings) {
  validate(settings.sampling, SIZE_MAX);
  engine().validate_settings({.sampling = settings.sampling, .stop = settings.stop});
  settings_ = settings;
}

std::optional<std::string> Conversation::system() const { return system_in(messages_); }

void Conversation::change_system(const std::optional<std::string>& text) {
  if (text && model_->prompter().is_raw) {
    fail(ErrorKind::kInvalidArgument,
         "a system message needs a chat template, and this chat continues text without one");
  }
  std::vector<Turn> turns(messages_.begin() + (system() ? 1 : 0), messages_.end());
  if (text) {
    turns.insert(turns.begin(), {"system", *text});
    static_cast<void>(request_for(*model_, turns, {"user", "?"}));
  }
  messages_ = std::move(turns);
}

const Turn* Conversation::last_answer() const {
  return !messages_.empty() && messages_.back().role == "assistant" ? &messages_.back() : nullptr;
}

void Conversation::clear() {
  messages_.resize(system() ? 1 : 0);
  computed_ = {};
}

Question Conversation::prepare(const Turn& turn) const {
  return {turn, messages_.size(), request_for(*model_, messages_, turn)};
}

Question Conversation::prepare_again() const {
  if (last_answer() == nullptr || messages_.size() < 2 || messages_.end()[-2].role != "user")
    fail(ErrorKind::kInvalidArgument, "there is no answer to try again yet");
  const std::span earlier = std::span(messages_).first(messages_.size() - 2);
  const Turn& turn = messages_[earlier.size()];
  return {turn, earlier.size(), request_for(*model_, earlier, turn)};
}

Result Conversation::answer(const Question& question) {
  const Request& request = question.request;
  Result result = stream_answer(*model_, request, settings_, receipts_);
  if (!result.tokens.empty()) {
    messages_.resize(question.earlier_turns);
    messages_.push_back(question.turn);
    messages_.push_back({"assistant", result.text});
    computed_ = {.tokens = request.prompt, .images = request.images};
    computed_.tokens.insert(computed_.tokens.end(), result.tokens.begin(), result.tokens.end());
    if (is_saved()) save_copy(session_.target());
  }
  receipts_.save();
  model_->engine().flush_stores();
  return result;
}

void Conversation::save_copy(const std::string& path) const {
  model_->engine().save_session(path,
                                {turns_to_json(messages_), computed_.tokens, computed_.images});
}

Request Conversation::request_for(RunModel& model, std::span<const Turn> earlier,
                                  const Turn& turn) const {
  Prompter prompter = model.prompter();
  prompter.system = system_in(earlier);
  prompter.model_system.reset();
  // Without a template, only a session's earlier turns are part of the prompt.
  std::vector<Turn> turns;
  if (!prompter.is_raw || is_saved()) turns.assign(earlier.begin(), earlier.end());
  turns.push_back(turn);
  Request request = prompter.for_turns(turns);
  request.sampling = settings_.sampling;
  request.stop = settings_.stop;
  request.wants_receipt = receipts_.is_wanted();
  model.engine().validate(request);
  return request;
}

}  // namespace lockstep::cli
