// What a chat's /set shows and changes. The names and values are those of `run`'s flags.
#pragma once

#include "cli/commands/run/answers.h"

namespace lockstep::cli {

// `change` is a name and a value, as in "top-k 40". The value "default" undoes flags and changes.
RunSettings with_setting(RunSettings settings, std::string_view change);

// A line for each setting. `defaults` are the checkpoint's.
std::string describe_settings(const RunSettings& settings, const SamplingOptions& defaults);

}  // namespace lockstep::cli
