// Interleaving a panel's rows, so that each SIMD lane finds its own output.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "backend/matrix.h"
#include "base/memory.h"

namespace lockstep {

// Fills one panel from up to kPanelRows rows in the file's layout. The rest of it becomes zeros.
void pack_panel(const Matrix& matrix, std::span<const std::byte* const> rows, std::byte* panel);
// The same, with the rows of the matrix's source.
void pack_panel(const Matrix& matrix, size_t index, std::vector<std::byte>& scratch,
                std::byte* panel);

// The exact values of one output's weights.
void read_panel_row(const Matrix& matrix, const std::byte* panel, size_t row, float* values);

// One thread's way to the panels of any matrix, whether they are in memory or only in a file.
class alignas(64) PanelReader {
 public:
  // Valid until two other panels have been asked for, so that a gate and its twin stay together.
  const std::byte* panel(const Matrix& matrix, size_t index) {
    return matrix.data != nullptr ? matrix.panel(index) : from_file(matrix, index);
  }

 private:
  struct Slot {
    uint64_t serial = 0;  // of its source; 0 for none
    size_t index = 0;
    Memory memory;
  };

  const std::byte* from_file(const Matrix& matrix, size_t index);

  std::array<Slot, 2> slots_;  // the latest first
  std::vector<std::byte> scratch_;
};

}  // namespace lockstep
