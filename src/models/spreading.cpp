#include "models/spreading.h"

#include <algorithm>

#include "base/error.h"

namespace lockstep {

void add_replica(Model& model, Model replica) {
  model.weights->add_replica(*replica.weights);
  model.replicas.push_back(std::move(replica));
  model.replica_ends.push_back(0);
}

size_t spreadable_blocks(const Model& model) {
  const size_t mixing = model.mixing_layers();
  const auto can_go = [&](size_t block) {
    const auto& [full, windowed] = model.shared_kv;
    const StateOffsets& end = model.block_state_ends[block];
    return model.block_ends[block] < mixing && (!full || end.page <= full->offset) &&
           (!windowed || end.window_page <= windowed->offset);
  };
  size_t blocks = 0;
  while (blocks < model.blocks && can_go(blocks)) ++blocks;
  return blocks;
}

void spread_blocks(Model& model, std::vector<size_t> ends) {
  LOCKSTEP_CHECK(ends.empty() ||
                 (std::ranges::is_sorted(ends) && ends.back() <= spreadable_blocks(model)));
  model.weights->spread(ends);
  model.replica_ends = std::move(ends);
}

BlockRange blocks_on(const Model& model, size_t device) {
  const std::vector<size_t>& ends = model.replica_ends;
  if (device == 0) return {ends.empty() ? 0 : ends.back(), model.blocks};
  return {device == 1 ? 0 : ends[device - 2], ends[device - 1]};
}

// An encoder's layers take turns with one room, so each device needs the whole of it.
StatePart state_of(const Model& model, BlockRange blocks) {
  if (blocks.first == blocks.end && blocks.end < model.blocks) return {};
  if (model.readout) return {nullptr, {}, model.state.end()};
  const auto before = [&](size_t block) {
    return block == 0 ? StateOffsets() : model.block_state_ends[block - 1];
  };
  return {nullptr, before(blocks.first),
          blocks.end == model.blocks ? model.state.end() : before(blocks.end)};
}

std::vector<StatePart> state_parts(const Model& model) {
  std::vector<StatePart> parts;
  for (size_t device = 0; device < model.devices(); ++device)
    parts.emplace_back(state_of(model, blocks_on(model, device))).memory =
        &model.on(device).backend();
  return parts;
}

}  // namespace lockstep
