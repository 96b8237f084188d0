#include "backend/cpu/panels.h"

#include <algorithm>

#include "base/error.h"
#include "numerics/blocks.h"

namespace lockstep {

void pack_panel(const Matrix& matrix, std::span<const std::byte* const> rows, std::byte* panel) {
  LOCKSTEP_CHECK(rows.size() <= kPanelRows);
  if (rows.size() < kPanelRows) std::memset(panel, 0, matrix.panel_bytes());
  visit_weight_type(matrix.type, [&]<class Stored, class Panel>(Layouts<Stored, Panel>) {
    // A few cache lines of each row at a time, so that the blocks being filled stay in cache.
    constexpr size_t kBlocksAtOnce = divide_up(128, sizeof(Stored));
    auto* blocks = reinterpret_cast<Panel*>(panel);
    const size_t count = divide_up(matrix.inputs, Stored::kValues);
    for (size_t first = 0; first < count; first += kBlocksAtOnce) {
      const size_t end = std::min(count, first + kBlocksAtOnce);
      for (size_t row = 0; row < rows.size(); ++row) {
        const std::byte* stored = rows[row];
        for (size_t b = first; b < end; ++b) blocks[b].set_row(row, load_block<Stored>(stored, b));
      }
    }
  });
}

void pack_panel(const Matrix& matrix, size_t index, std::vector<std::byte>& scratch,
                std::byte* panel) {
  const PanelRows source = matrix.source->read(index, scratch);
  pack_panel(matrix, {source.rows.data(), source.count}, panel);
}

void read_panel_row(const Matrix& matrix, const std::byte* panel, size_t row, float* values) {
  LOCKSTEP_CHECK(row < kPanelRows && matrix.input_order == nullptr);
  visit_weight_type(matrix.type, [&]<class Stored, class Panel>(Layouts<Stored, Panel>) {
    const auto* blocks = reinterpret_cast<const Panel*>(panel);
    for (size_t i = 0; i < matrix.inputs; ++i)
      values[i] = weight_of(blocks[i / Panel::kValues], row, i % Panel::kValues);
  });
}

const std::byte* PanelReader::from_file(const Matrix& matrix, size_t index) {
  Slot& slot = slots_[0];
  const auto is_wanted = [&] {
    return slot.serial == matrix.source->serial() && slot.index == index;
  };
  if (!is_wanted()) std::swap(slot, slots_[1]);
  if (!is_wanted()) {
    slot.serial = 0;
    if (slot.memory.size() < matrix.panel_bytes()) slot.memory = Memory(matrix.panel_bytes());
    pack_panel(matrix, index, scratch_, slot.memory.data());
    slot.serial = matrix.source->serial();
    slot.index = index;
  }
  return slot.memory.data();
}

}  // namespace lockstep
