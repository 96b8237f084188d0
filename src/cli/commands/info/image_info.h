// What `lockstep info` says about a model's ability to read images.
#pragma once

#include <optional>
#include <string>

#include "engine/loading/open_model.h"
#include "engine/loading/towers.h"
#include "lockstep/options.h"
#include "models/model.h"

namespace lockstep::cli {

struct ImageAbility {
  bool has_tower = false;
  std::optional<size_t> tokens;     // of a usual photo, if the model reads images
  std::optional<TowerNeeds> tower;  // likewise
  std::string mmproj;               // the name of the tower's own file, if it has one
  std::string refusal;              // why a model that has a tower cannot use it

  [[nodiscard]] std::string describe() const;
};

// Raises only for a bad --mmproj, as the commands that run the model do.
ImageAbility image_ability(const ModelPreview& preview, const Model& model,
                           const EngineOptions& options);

}  // namespace lockstep::cli
