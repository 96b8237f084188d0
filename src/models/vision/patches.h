// Cutting a tile into patches, and joining the rows of neighbouring patches again.
#pragma once

#include "models/vision/image_processor.h"
#include "models/vision/tower_pass.h"

namespace lockstep {

// Towers end by joining squares of patches into one row, so a square's patches lie together. The
// squares come row by row, and so do the patches within each.
struct PatchGrid {
  size_t patch;    // the pixels along a patch's side
  size_t square;   // the patches along a square's side
  ImageSize size;  // in patches

  struct Place {
    size_t x;
    size_t y;
  };

  PatchGrid(const Pixels& tile, size_t patch_side, size_t square_side)
      : patch(patch_side),
        square(square_side),
        size{tile.size.width / patch_side, tile.size.height / patch_side} {}

  [[nodiscard]] size_t patches() const { return size.width * size.height; }
  [[nodiscard]] size_t square_patches() const { return square * square; }
  [[nodiscard]] size_t squares() const { return patches() / square_patches(); }
  [[nodiscard]] size_t patch_values() const { return kChannels * patch * patch; }
  [[nodiscard]] Place place_of(size_t row) const {
    const size_t index = row / square_patches();
    const size_t across = size.width / square;
    return {index % across * square + row % square,
            index / across * square + row % square_patches() / square};
  }
};

// Fills each row of `output` with a patch, from the patch `first` on. A patch is [channel][y][x],
// as a convolution's weights are, or else [y][x][channel].
enum class PatchOrder { kChannelsFirst, kChannelsLast };
void upload_patches(Backend& backend, const Pixels& tile, const PixelValues& values,
                    const PatchGrid& grid, size_t first, Rows output,
                    PatchOrder order = PatchOrder::kChannelsFirst);

// The patches' rows at one place in each of `count` squares, from the square `first` on.
inline Rows rows_at_place(Rows patches, const PatchGrid& grid, size_t place, size_t first,
                          size_t count) {
  const size_t each = grid.square_patches();
  return {patches[first * each + place], count, patches.width, patches.stride * each};
}

// Each row of `output` becomes the rows of one square side by side, from the square `first` on.
void join_squares(Backend& backend, Rows patches, const PatchGrid& grid, size_t first, Rows output);
// The same, but each becomes the mean of those rows, times `gain`.
void average_squares(Backend& backend, Rows patches, const PatchGrid& grid, size_t first,
                     Rows output, float gain = 1);

}  // namespace lockstep
