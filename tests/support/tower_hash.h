// The hash of a tiny tower's rows, which every back end, instruction set and compiler must
// reproduce. tests/python compares the towers with `transformers`.
#pragma once

#include "models/vision/tower.h"
#include "support/float_hash.h"
#include "support/noise_pixels.h"
#include "support/tiny_model.h"
#include "support/tiny_tower.h"

namespace lockstep {

inline constexpr uint64_t kTowerHash = 0xdfa521e3d8a53f29;

// The tower is planned and not yet loaded, so that a test may place its matrices.
struct TinyTower {
  explicit TinyTower(std::shared_ptr<Backend> backend)
      : tower(plan_tower(source, text, std::move(backend))) {}

  // Of the three tiles of one picture.
  [[nodiscard]] std::vector<float> rows(size_t step_rows = kTowerStepRows) const {
    tower->model.weights->load({});
    const auto processor = read_image_processor(source, text);
    const Pixels picture = noise_pixels({91, 40});
    std::vector<float> all;
    for (const Pixels& tile : processor->cut(picture, processor->lay_out(picture.size, {}))) {
      TowerPass pass(tower->model, step_rows);
      tower->plan(pass, tile, processor->values);
      while (!pass.is_done()) pass.step();
      const std::vector<float> result = pass.result();
      all.insert(all.end(), result.begin(), result.end());
    }
    return all;
  }

  const TinyCheckpoint tiny;
  const TempFolder folder;
  const VisionSource source = {
      open_checkpoint(folder.write("mmproj.gguf", tiny_tower_file(tiny.shape.width)))};
  const Model text = inspect_model(tiny.checkpoint, {});
  const std::unique_ptr<Tower> tower;
};

}  // namespace lockstep
