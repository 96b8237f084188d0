// The hash that names a model's logits: of its content, the numeric settings and the numerics
// version.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/lazy.h"
#include "lockstep/progress.h"
#include "models/model.h"

namespace lockstep {

struct ModelContent {
  std::string settings_text;
  std::vector<std::shared_ptr<const MappedFile>> files;
};

class ModelFingerprint {
 public:
  // `model` outlives it.
  ModelFingerprint(const Checkpoint& checkpoint, const Model& model, ProgressCallback progress)
      : content_{checkpoint.settings_text, checkpoint.files},
        model_(model),
        progress_(std::move(progress)) {}

  // As in "fp_" and 32 hexadecimal digits. A large file's hash is remembered in the user's cache
  // folder, if that can be written, until the file changes. Raises kSystem if a file that must be
  // read has changed since it was opened.
  const std::string& get() const;
  // A model that fits lets go of its files as it loads, so this is the last chance to hash them.
  void before_loading() const {
    if (!model_.weights->needs_files()) get();
  }

 private:
  mutable ModelContent content_;  // until it has been hashed
  const Model& model_;
  ProgressCallback progress_;
  Lazy<std::string> hash_;
};

// The 32 digits alone, for content that goes with a model, such as its vision tower.
std::string hash_of_content(const ModelContent& content, const ProgressCallback& progress);

}  // namespace lockstep
