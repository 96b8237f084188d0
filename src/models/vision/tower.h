// A vision tower, which turns a tile's pixels into rows that the text model reads as embeddings.
#pragma once

#include <memory>

#include "models/model.h"
#include "models/vision/image_processor.h"
#include "models/vision/tower_pass.h"

namespace lockstep {

class Tower {
 public:
  virtual ~Tower() = default;

  // Adds to `pass` all the work for one tile, and sets its result. `tile` and `values` outlive it.
  virtual void plan(TowerPass& pass, const Pixels& tile, const PixelValues& values) const = 0;

  Model model;  // its weights and layers
  // Of a row of its result. Beyond the text model's width, it holds what is added to the row after
  // each of that model's first blocks.
  size_t row_width = 0;
  size_t row_patches = 1;  // how many patches are joined into one such row

  // A bound on what a pass takes of the back end's memory, for a tile that gives so many rows.
  [[nodiscard]] size_t most_pass_bytes(size_t rows) const;
};

// Whether the checkpoint's settings are those of a tower that Lockstep runs.
bool is_known_tower(const Checkpoint& checkpoint);

// Both raise kUnsupported for a tower that is not known, or that is not for this text model.
std::unique_ptr<ImageProcessor> read_image_processor(const VisionSource& source, const Model& text);
// As plan_model(), it reads no matrix.
std::unique_ptr<Tower> plan_tower(const VisionSource& source, const Model& text,
                                  std::shared_ptr<Backend> backend);

}  // namespace lockstep
