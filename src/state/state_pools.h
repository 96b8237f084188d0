// The three kinds of state that a model may keep, and the memory for them.
#pragma once

#include <cstddef>
#include <vector>

#include "backend/state_views.h"
#include "state/page_pool.h"

namespace lockstep {

// An offset in each kind of state.
struct StateOffsets {
  size_t page = 0;
  size_t window_page = 0;
  size_t recurrent = 0;
};

// The state of consecutive layers, which one device holds.
struct StatePart {
  BackendMemory* memory;
  StateOffsets begin;
  StateOffsets end;
};

// A size of zero means that the model has no state of that kind.
struct StateLayout {
  size_t page_tokens = 0;
  size_t page_bytes = 0;         // keys and values of layers that see every position
  size_t window_tokens = 0;      // how many keys the other attention layers see
  size_t window_page_bytes = 0;  // and their keys and values
  size_t recurrent_bytes = 0;
  std::vector<SlotRun> page_slots;
  std::vector<SlotRun> window_slots;

  [[nodiscard]] StateOffsets end() const {
    return {page_bytes, window_page_bytes, recurrent_bytes};
  }
  // Whether pages alone are not enough to resume from.
  [[nodiscard]] bool needs_snapshots() const { return window_tokens > 0 || recurrent_bytes > 0; }
  [[nodiscard]] size_t pages_for(size_t tokens) const { return divide_up(tokens, page_tokens); }
  // The first window page that a query at `position`, or any later one, sees.
  [[nodiscard]] size_t first_window_page(Position position) const {
    return position.index < window_tokens ? 0 : (position.index + 1 - window_tokens) / page_tokens;
  }
  // How many window pages a sequence holds when it stands at `end`.
  [[nodiscard]] size_t window_pages_at(size_t end) const {
    return window_tokens == 0 ? 0 : pages_for(end) - first_window_page({end});
  }
};

struct StatePools {
  // There is a part for each device.
  StatePools(const StateLayout& state_layout, const std::vector<StatePart>& parts)
      : layout(state_layout),
        pages(parts_of(parts, &StateOffsets::page), layout.page_bytes),
        window_pages(parts_of(parts, &StateOffsets::window_page), layout.window_page_bytes),
        recurrent(parts_of(parts, &StateOffsets::recurrent), layout.recurrent_bytes) {}
  StatePools(const StateLayout& state_layout, BackendMemory& memory)
      : StatePools(state_layout, {{&memory, {}, state_layout.end()}}) {}

  [[nodiscard]] size_t resident_bytes() const {
    return pages.resident_bytes() + window_pages.resident_bytes() + recurrent.resident_bytes();
  }

  const StateLayout layout;
  PagePool pages;
  PagePool window_pages;
  PagePool recurrent;

 private:
  static std::vector<PagePart> parts_of(const std::vector<StatePart>& parts,
                                        size_t StateOffsets::*kind) {
    std::vector<PagePart> all;
    all.reserve(parts.size());
    for (const StatePart& part : parts)
      all.push_back({part.memory, part.begin.*kind, part.end.*kind});
    return all;
  }
};

}  // namespace lockstep
