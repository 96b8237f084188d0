// What the hub's cache holds, without asking the hub.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace lockstep {

struct DownloadedModel {
  std::string name;            // an id that finds it: owner/name, or owner/name:file.gguf
  std::filesystem::path path;  // a GGUF file or a checkpoint's folder
  size_t bytes = 0;            // of its weights
};

// The models in each repository's main revision, by name. None is opened, so one may still be
// incomplete or unsupported.
std::vector<DownloadedModel> downloaded_models();

}  // namespace lockstep
