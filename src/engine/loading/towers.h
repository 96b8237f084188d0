// Finding a model's vision tower, which is in its checkpoint or in an mmproj file.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "formats/checkpoint.h"
#include "formats/hub/hub.h"
#include "models/model.h"
#include "models/vision/image_processor.h"

namespace lockstep {

enum class VisionTower {
  kNone,
  kInCheckpoint,
  kBeside,  // a GGUF file of its own, in the model's repository or folder
};

VisionTower find_vision_tower(const Checkpoint& checkpoint, const FoundModel& found);

// Raises kUnsupported for a file that is not a GGUF model's tower.
Checkpoint open_tower_file(const std::filesystem::path& path);

// Opens the tower's files, and reads none of its weights. `mmproj` is the file that the user has
// named. Raises kUnsupported, with the reason, if there is no tower to open.
VisionSource open_vision_source(const Checkpoint& checkpoint,
                                const std::optional<std::string>& mmproj);

// What a tower asks of the device that runs it.
struct TowerNeeds {
  size_t weight_bytes = 0;
  size_t pass_bytes = 0;         // for the largest tile
  size_t unsplittable_rows = 0;  // the most that the text model must then take in one step
  size_t widest_input = 0;
  std::vector<WeightType> matrix_types;
  KvType kv = KvType::kF32;
};

// Reads none of its matrices. Raises what loading the tower would, if its tensors do not fit its
// settings or `text`. `max_tokens` is the cap on an image's.
TowerNeeds inspect_tower(const VisionSource& source, const Model& text,
                         std::optional<size_t> max_tokens = {});

}  // namespace lockstep
