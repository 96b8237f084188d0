// The commands, and what several of them use to open a model.
#pragma once

#include "cli/command.h"
#include "cli/input/text_file.h"
#include "cli/terminal/output.h"
#include "engine/loading/open_model.h"
#include "lockstep/engine.h"

namespace lockstep::cli {

void define_run(Command& command);
void define_serve(Command& command);
void define_embed(Command& command);
void define_rerank(Command& command);
void define_score(Command& command);
void define_logits(Command& command);
void define_tokenize(Command& command);
void define_bench(Command& command);
void define_audit(Command& command);
void define_verify(Command& command);
void define_list(Command& command);
void define_ps(Command& command);
void define_pull(Command& command);
void define_info(Command& command);
void define_cache(Command& command);
void define_rm(Command& command);
void define_completion(Command& command);
void define_help(Command& command);

// The exit code of a check that ran, and found a fault.
inline constexpr int kFailedCheckExit = 11;

struct ModelArguments {
  std::string model;
  EngineOptions engine;
};

struct TemplateArguments {
  std::optional<std::string> template_file;
  std::string variables;  // a JSON object
  std::optional<std::chrono::sys_seconds> date;
};

void add_template_flags(Flags& flags, TemplateArguments& chat);
void add_folders_flag(Flags& flags, std::vector<std::filesystem::path>& folders);

// Both show their progress and notices on the terminal.
Engine open_engine(const std::string& model, const EngineOptions& options,
                   const TemplateArguments& chat = {}, ProgressCallback progress = progress_bar());
HubRequest hub_request(HubFiles files = HubFiles::kAll);

}  // namespace lockstep::cli
