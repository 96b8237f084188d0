// How long work reports its progress to a front end.
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace lockstep {

enum class ProgressUnit { kBytes, kTokens };

struct Progress {
  std::string_view label;  // such as "model.safetensors" or "prompt"
  size_t done;             // equals `total` in the last report
  size_t total;
  ProgressUnit unit;
};

// Called on the thread that asked for the work. May be empty.
using ProgressCallback = std::function<void(const Progress&)>;

}  // namespace lockstep
