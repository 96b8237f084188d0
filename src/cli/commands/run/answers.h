// The arguments of `run`, and the requests and output that one answer and a batch both make.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "cli/commands/commands.h"
#include "cli/input/prompter.h"
#include "cli/input/schema_file.h"
#include "lockstep/engine.h"

namespace lockstep::cli {

// The part of the arguments that a chat's /set can change.
struct RunSettings {
  SamplingOptions sampling;
  StopOptions stop;
  bool is_verbose = false;
  bool wraps = true;  // only ever on a terminal
};

struct RunArguments : ModelArguments, RunSettings {
  std::optional<std::string> prompt;
  std::vector<std::string> files;
  std::vector<std::string> images;
  std::optional<std::string> system;
  std::optional<std::string> model_system;  // from a Modelfile
  std::optional<std::string> schema_file;
  std::optional<std::string> batch_file;
  std::optional<std::string> session_file;
  std::optional<std::string> save_as;
  std::optional<std::string> receipt_file;
  bool raw = false;
  bool json = false;
  TemplateArguments chat;
};

int run_batch(const RunArguments& arguments);

// The engine, and the prompter that the flags ask for.
class RunModel {
 public:
  // Reads and checks --schema, before the model is fetched.
  RunModel(const RunArguments& arguments, const EngineOptions& options,
           ProgressCallback progress = progress_bar());
  RunModel(const RunModel&) = delete;
  RunModel& operator=(const RunModel&) = delete;

  [[nodiscard]] const RunArguments& arguments() const { return arguments_; }
  Engine& engine() { return engine_; }
  [[nodiscard]] const Prompter& prompter() const { return prompter_; }
  // Loads the weights, and warns of a doubtful schema, a missing template or an overlong context.
  void load();

 private:
  RunArguments arguments_;
  SchemaFile schema_;
  Engine engine_;
  Prompter prompter_;
};

// With a schema, the answer is the JSON alone, without any reasoning before it.
std::string answer_in(const std::vector<ReplyPart>& parts);

// A line of `run --json`: the members of `object`, and then the answer's.
std::string answer_line(Json object, const Engine& engine, const Request& request,
                        const Result& result);

}  // namespace lockstep::cli
