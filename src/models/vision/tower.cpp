#include "models/vision/tower.h"

#include <algorithm>

namespace lockstep {

// Each patch has a residual, rotations, keys and values until the pass ends. Beside the layers' own
// rows, a tower's first and last stages take up to four sets of a step's rows.
size_t Tower::most_pass_bytes(size_t rows) const {
  const size_t patches = rows * row_patches;
  const size_t widest =
      std::max({model.width, model.scratch_width(), model.weights->widest_input()});
  return RowBuffer::bytes_for(patches, model.width) +
         RowBuffer::bytes_for(patches, 2 * model.rotary_width()) +
         PagePool::most_bytes(model.state.pages_for(patches), model.state.page_bytes) +
         RowBuffer::bytes_for(rows, row_width) + 6 * RowBuffer::bytes_for(kTowerStepRows, widest);
}

}  // namespace lockstep
