// What `lockstep info` says about a model's place on GPUs.
#pragma once

#include <optional>

#include "base/json.h"
#include "engine/host/gpu_plan.h"

namespace lockstep::cli {

// Nothing for the CPU. With --gpu-ram it needs no GPU, so that a plan can be made for another
// machine.
std::optional<GpuPlan> plan_for_gpus(Model& model, const EngineOptions& options,
                                     const std::optional<TowerNeeds>& tower = {});

Json gpu_json(const GpuPlan& plan, const Model& model, bool reads_images = false);
void print_gpu_rows(const GpuPlan& plan, const Model& model, bool reads_images = false);

}  // namespace lockstep::cli
