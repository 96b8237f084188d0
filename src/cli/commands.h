// The commands. Each returns its exit code, or raises an Error.
#pragma once

#include <filesystem>

#include "cli/arguments.h"
#include "formats/checkpoint.h"

namespace lockstep::cli {

inline constexpr int kInterruptedExit = 130;
inline constexpr size_t kMaxInputBytes = 256 << 20;

int run(const Arguments& arguments);
int logits(const Arguments& arguments);
int tokenize(const Arguments& arguments);
int bench(const Arguments& arguments);
int pull(const Arguments& arguments);
int info(const Arguments& arguments);

// Opens MODEL, after downloading what the cache lacks.
Checkpoint open_model(const std::string& model,
                      CheckpointParts parts = CheckpointParts::kSettingsAndTensors);

}  // namespace lockstep::cli
