// How a model is fitted into the memory of one GPU, or of several.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/cuda/device.h"
#include "engine/host/gpu_indices.h"
#include "engine/loading/towers.h"
#include "lockstep/options.h"
#include "models/spreading.h"

namespace lockstep {

// What the options allow of the device. Raises kLimit if that is more than it has free.
size_t gpu_budget_bytes(const EngineOptions& options, const cuda::DeviceProperties& device);

// What wants room on the first GPU, beside the model.
struct GpuCompanions {
  size_t drafter_bytes = 0;  // of weights
  std::optional<TowerNeeds> tower;
};

// What one GPU holds.
struct GpuShare {
  int index = 0;
  BlockRange blocks;
  size_t weight_bytes = 0;
  size_t scratch_bytes = 0;
  size_t state_bytes = 0;
};

struct GpuPlan {
  std::vector<GpuShare> shares;
  // Each GPU holds its own layers' part of every page, so the one that fills first sets this. On a
  // single GPU, state gets all that weights and scratch memory leave.
  size_t state_bytes = 0;
  bool has_tower = false;
};

// Spreads the blocks so as to leave the most room for state. There is a budget for each GPU.
// If that leaves too little for state, the CPU takes the tower, and then matrices. Raises kLimit if
// a budget is too small even with no matrix.
GpuPlan place_on_gpus(Model& model, const EngineOptions& options, std::span<const size_t> budgets,
                      const GpuCompanions& companions = {});

// What the CPU runs, as in "the routed experts of 12 layers", and its size. Empty if it runs
// nothing.
std::string describe_offloading(const Weights& weights, bool with_tower);

}  // namespace lockstep
