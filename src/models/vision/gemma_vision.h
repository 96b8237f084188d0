// What the towers of Gemma 3 and of both kinds of Gemma 4 share.
#pragma once

#include <string_view>

#include "models/loading/builder.h"
#include "models/vision/patches.h"

namespace lockstep {

// Gemma 3 4B and Gemma 4 E4B are equally wide, so the width does not show that an mmproj file is
// the other's. Raises kUnsupported unless the text model's architecture starts with `family`.
void require_gemma_family(const Model& text, std::string_view family);

// Gemma 4 makes one row of each square of patches.
struct Gemma4Sides {
  size_t patch;   // in pixels
  size_t square;  // in patches
  size_t budget;  // the most rows that a picture has
  PatchOrder order;

  explicit Gemma4Sides(const VisionSource& source);
  [[nodiscard]] size_t square_pixels() const { return patch * square; }  // along its side
};

// A learned row for each column of patches, and another for each row of them.
class AxisPositions {
 public:
  // The tensor is [axis][place][width] if `is_by_axis`, or else [place][axis][width]. Raises
  // kCorrupt unless it has `needed` places.
  AxisPositions(ModelBuilder& builder, const Name& name, size_t places, size_t needed,
                bool is_by_axis);

  // Adds both to each of `rows`, which are the grid's patches from `first` on.
  void add_to(Backend& backend, const PatchGrid& grid, size_t first, Rows rows) const;

 private:
  Table table_;
  size_t axis_stride_;
  size_t place_stride_;
};

// How many places the table of positions has. config.json says so in `setting`, but mmproj files
// do not.
size_t read_places(const VisionSource& source, const char* setting, size_t fallback);

}  // namespace lockstep
