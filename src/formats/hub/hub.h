// From MODEL as the user typed it to local files, downloading from the Hugging Face hub if needed.
#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "lockstep/progress.h"

namespace lockstep {

// A GGUF file holds its tokenizer and its weights together, so it is fetched in either case.
enum class HubFiles { kAll, kWithoutWeights };

struct HubRequest {
  HubFiles files = HubFiles::kAll;
  // Asks the hub for the current revision even if the cache holds a complete model.
  bool refresh = false;
  ProgressCallback progress;
  // Called once the small files are in `folder`, and only if safetensors weights remain to be
  // downloaded, so that an unsupported model can be refused early by throwing. May be empty.
  std::function<void(const std::filesystem::path& folder)> before_weights;
  // Receives one line about each retry and each wait for another process. May be empty.
  std::function<void(std::string_view)> notice;
};

// A local GGUF file or checkpoint folder. `model` is a path, which wins if it exists, or a hub id:
// `owner/name`, optionally followed by `@revision` and by a GGUF type such as `:Q8_0`.
std::filesystem::path resolve_model(std::string_view model, const HubRequest& request);

}  // namespace lockstep
