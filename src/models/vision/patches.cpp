#include "models/vision/patches.h"

#include <vector>

namespace lockstep {

void upload_patches(Backend& backend, const Pixels& tile, const PixelValues& values,
                    const PatchGrid& grid, size_t first, Rows output, PatchOrder order) {
  const bool is_planar = order == PatchOrder::kChannelsFirst;
  const size_t channel_stride = is_planar ? grid.patch * grid.patch : 1;
  const size_t pixel_stride = is_planar ? 1 : kChannels;
  std::vector<float> inputs(output.count * grid.patch_values());
  for (size_t row = first; row < first + output.count; ++row) {
    const PatchGrid::Place place = grid.place_of(row);
    for (size_t channel = 0; channel < kChannels; ++channel) {
      size_t next = (row - first) * grid.patch_values() + channel * channel_stride;
      for (size_t y = 0; y < grid.patch; ++y) {
        const uint8_t* line = tile.at(place.x * grid.patch, place.y * grid.patch + y);
        for (size_t x = 0; x < grid.patch; ++x, next += pixel_stride)
          inputs[next] = values[channel][line[x * kChannels + channel]];
      }
    }
  }
  backend.upload_rows(inputs.data(), output);
}

void join_squares(Backend& backend, Rows patches, const PatchGrid& grid, size_t first,
                  Rows output) {
  for (size_t place = 0; place < grid.square_patches(); ++place) {
    backend.copy_rows(rows_at_place(patches, grid, place, first, output.count),
                      output.columns(place * patches.width, patches.width));
  }
}

void average_squares(Backend& backend, Rows patches, const PatchGrid& grid, size_t first,
                     Rows output, float gain) {
  backend.copy_rows(rows_at_place(patches, grid, 0, first, output.count), output);
  for (size_t place = 1; place < grid.square_patches(); ++place)
    backend.run(op::Blend{output, 1, rows_at_place(patches, grid, place, first, output.count), 1});
  backend.run(op::Scale{output, gain / static_cast<float>(grid.square_patches()), output});
}

}  // namespace lockstep
