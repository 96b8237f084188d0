// SigLIP, the vision transformer that the towers of Idefics3 and Gemma 3 begin with. It reads
// square tiles of one size.
#pragma once

#include "models/loading/builder.h"
#include "models/vision/patches.h"
#include "models/vision/tower.h"

namespace lockstep {

inline constexpr size_t kMaxTileSide = 4096;
inline constexpr size_t kMaxPatchSide = 128;

// What the family's class in `transformers` assumes where config.json does not say.
struct SiglipDefaults {
  size_t width;
  size_t heads;
  size_t patch;
};

// The pixels along the side of a tile and of a patch.
struct SiglipSides {
  size_t tile;
  size_t patch;

  SiglipSides(const Settings& settings, const SiglipDefaults& defaults);
  [[nodiscard]] size_t patches() const { return tile / patch; }
};

// What makes one row of each square of patches.
struct SiglipProjector {
  size_t square;  // the patches along its side
  const Linear* linear;
  // If set, the input is the normed mean of the patches. Otherwise they lie side by side.
  std::optional<Norm> norm_of_mean;
};

class SiglipTower final : public Tower {
 public:
  // Adds its layers to the builder's model. The builder's prefix must be that of its tensors.
  SiglipTower(ModelBuilder& builder, const SiglipDefaults& defaults);

  [[nodiscard]] const SiglipSides& sides() const { return sides_; }
  // Completes the tower.
  void set_projector(const SiglipProjector& projector);
  void plan(TowerPass& pass, const Pixels& tile, const PixelValues& values) const override;

 private:
  void plan_projector(TowerPass& pass, const PatchGrid& grid, Rows patches) const;

  SiglipSides sides_;
  const Linear* embedding_;
  Table positions_;
  Norm final_norm_;
  SiglipProjector projector_{};
};

}  // namespace lockstep
