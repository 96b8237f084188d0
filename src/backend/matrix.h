// A matrix of weights, as a back end holds it.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/integers.h"
#include "numerics/blocks/interleaved.h"
#include "numerics/weight_type.h"

namespace lockstep {

// The rows of one panel, in the file's layout and in the host's memory.
struct PanelRows {
  std::array<const std::byte*, kPanelRows> rows{};
  size_t count = 0;
};

// Reads a matrix's rows from the file that holds it.
class RowSource {
 public:
  virtual ~RowSource() = default;

  // Rows that must be converted first are put in `scratch`. Any thread may call this.
  virtual PanelRows read(size_t panel, std::vector<std::byte>& scratch) const = 0;

  // Names its rows in a cache. Its address would not do, since a later source may get the same one.
  [[nodiscard]] uint64_t serial() const { return serial_; }

 private:
  static uint64_t next_serial() {
    static std::atomic<uint64_t> last = 0;
    return ++last;
  }

  uint64_t serial_ = next_serial();
};

// A view of `outputs` x `inputs` weights. Each kPanelRows outputs make a panel, which has the size
// that its rows have in a file. The arrangement within a panel is the back end's own choice.
struct Matrix {
  WeightType type = WeightType::kF32;
  size_t outputs = 0;
  size_t inputs = 0;
  bool takes_int8 = false;    // whether its inputs are rounded to int8; only quantised types can
  std::byte* data = nullptr;  // null for a matrix that stays in its file
  const RowSource* source = nullptr;
  // If not null, column i takes input input_order[i]. Equal orders have the same address.
  const uint32_t* input_order = nullptr;
  bool is_on_host = false;  // whether `data` is the host's, for want of room on a device
  // Whether its inputs are rounded by definitions::round_to_bfloat(). Its type is then BF16, and
  // its source has rounded the weights in the same way.
  bool takes_bfloat = false;

  [[nodiscard]] size_t panels() const { return divide_up(outputs, kPanelRows); }
  [[nodiscard]] size_t panel_bytes() const { return kPanelRows * stored_bytes(type, inputs); }
  [[nodiscard]] size_t bytes() const { return panels() * panel_bytes(); }
  [[nodiscard]] std::byte* panel(size_t index) const { return data + index * panel_bytes(); }
};

}  // namespace lockstep
