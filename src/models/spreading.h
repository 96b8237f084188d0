// Giving a model's first blocks, with their weights and state, to further devices.
#pragma once

#include <vector>

#include "models/model.h"

namespace lockstep {

// The blocks from `first` up to `end`.
struct BlockRange {
  size_t first = 0;
  size_t end = 0;
};

// `replica` has been planned as `model` was, on another back end. Neither has been loaded.
void add_replica(Model& model, Model replica);

// How many of the first blocks may go to other devices. The rest stay with the head: the last block
// that keeps state, after which a step narrows to the rows that want logits, and the blocks whose
// keys and values later blocks or a drafter read.
size_t spreadable_blocks(const Model& model);

// Gives the blocks before `ends[0]` to device 1, the next to device 2, and so on. A device may get
// none. A model that is only inspected needs no replicas for this.
void spread_blocks(Model& model, std::vector<size_t> ends);

BlockRange blocks_on(const Model& model, size_t device);

// The state of some blocks, with no memory. Empty if there are none.
StatePart state_of(const Model& model, BlockRange blocks);

// Each device's part of the state, for the model's pools.
std::vector<StatePart> state_parts(const Model& model);

}  // namespace lockstep
