// Views of a sequence's state, and where each layer's part lies in a page. Stored state is a copy
// of these bytes, so the layout is the same in every back end.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "lockstep/types.h"
#include "numerics/kv_tile.h"

namespace lockstep {

// The pages of one kind that a sequence holds. The list is on the host, and the pages are not.
struct PageView {
  std::span<std::byte* const> pages;
  size_t first_page = 0;  // those before it have been released
  // The rows before this position are already there, and may be shared. They are not written.
  Position stored;
};

// One sequence's consecutive rows in a step, and its state.
struct SpanView {
  size_t first_row;
  size_t rows;
  Position start;
  PageView full;
  PageView windowed;
  float* recurrent = nullptr;
  // The last so many rows are drafts. They leave the recurrent state as it was before them.
  size_t draft_rows = 0;
  KeyRange image;  // for layers: the image that the span is, if its rows see each other

  [[nodiscard]] size_t certain_rows() const { return rows - draft_rows; }
  [[nodiscard]] size_t rows_before(Position position) const {
    return std::clamp(position, start, start + rows).index - start.index;
  }
};

// Where some of a page's tokens lie: in `lines` lines of `slots` slots each, for each of `heads`.
// It lets the slots that no token has written be cleared before a page is stored.
struct SlotRun {
  size_t offset = 0;
  size_t lines = 1;
  size_t slots = 0;
  size_t slot_bytes = 0;
  size_t first_slot = 0;   // among the page's slots
  size_t slot_tokens = 1;  // a slot stands for so many tokens, and is written with the last
  size_t heads = 1;
  size_t head_bytes = 0;
};

// Where one layer's tiles lie in each page: by head, then by position.
struct KvPlacement {
  KvLayout layout;
  size_t kv_heads;
  size_t page_tokens;
  size_t offset;
  bool is_windowed = false;

  [[nodiscard]] size_t bytes() const {
    return kv_heads * (page_tokens / kTileKeys) * layout.tile_bytes;
  }
  [[nodiscard]] const PageView& pages(const SpanView& span) const {
    return is_windowed ? span.windowed : span.full;
  }
  [[nodiscard]] std::byte* tile(const SpanView& span, size_t head, size_t position) const {
    const PageView& view = pages(span);
    const size_t index = (head * page_tokens + position % page_tokens) / kTileKeys;
    return view.pages[position / page_tokens - view.first_page] + offset +
           index * layout.tile_bytes;
  }
  void list_slots(std::vector<SlotRun>& runs) const {
    const size_t tiles = page_tokens / kTileKeys;
    for (size_t i = 0; i < tiles; ++i) {
      const auto add = [&](size_t within_tile, size_t lines, size_t slot_bytes) {
        runs.push_back({offset + i * layout.tile_bytes + within_tile, lines, kTileKeys, slot_bytes,
                        i * kTileKeys, 1, kv_heads, tiles * layout.tile_bytes});
      };
      if (layout.type == KvType::kInt8) {
        add(0, layout.padded_width / 4, 4);
        add(layout.key_scales_offset, layout.is_latent ? layout.blocks : 2, sizeof(float));
        for (size_t slot = 0; !layout.is_latent && slot < kTileKeys; slot += 4) {
          add(layout.int8_value(slot).elements, layout.padded_width, 1);
          runs.back().slots = 4;
          runs.back().first_slot += slot;
        }
        continue;
      }
      add(0, layout.head_width, layout.element_bytes);
      if (!layout.is_latent)
        add(layout.values_offset, 1, layout.padded_width * layout.element_bytes);
      add(layout.key_scales_offset, layout.blocks, sizeof(Half));
      if (!layout.is_latent) add(layout.value_scales_offset, 1, layout.blocks * sizeof(Half));
    }
  }
};

// Where one indexer's tiles lie in each page. A block belongs to the page of its last token.
struct IndexPlacement {
  size_t width;
  size_t block_tokens;
  size_t page_tokens;
  size_t offset;
  bool is_half;

  // A block's place: a page, the offset of a tile in it, and a lane of that tile.
  struct Slot {
    size_t page;
    size_t tile_offset;
    size_t lane;
  };

  [[nodiscard]] constexpr size_t first_block(size_t page) const {
    return page * page_tokens / block_tokens;
  }
  [[nodiscard]] size_t page_tiles() const {
    return divide_up(page_tokens, block_tokens * kIndexLanes);
  }
  [[nodiscard]] constexpr size_t element_bytes() const {
    return is_half ? sizeof(Half) : sizeof(float);
  }
  [[nodiscard]] constexpr size_t tile_bytes() const {
    return round_up(width * kIndexLanes * element_bytes(), 64);
  }
  [[nodiscard]] size_t bytes() const { return page_tiles() * tile_bytes(); }
  [[nodiscard]] constexpr size_t tile_offset(size_t index) const {
    return offset + index * tile_bytes();
  }
  [[nodiscard]] constexpr Slot slot(size_t block) const {
    const size_t page = ((block + 1) * block_tokens - 1) / page_tokens;
    const size_t index = block - first_block(page);
    return {page, tile_offset(index / kIndexLanes), index % kIndexLanes};
  }
  void list_slots(std::vector<SlotRun>& runs) const {
    for (size_t i = 0; i < page_tiles(); ++i) {
      runs.push_back(
          {tile_offset(i), width, kIndexLanes, element_bytes(), i * kIndexLanes, block_tokens});
    }
  }
};

}  // namespace lockstep
