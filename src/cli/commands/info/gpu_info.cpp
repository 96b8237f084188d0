#include "cli/commands/info/gpu_info.h"

#include "backend/cuda/cuda_backend.h"
#include "base/json_value.h"
#include "base/message_text.h"
#include "cli/commands/info/rows.h"

namespace lockstep::cli {

std::optional<GpuPlan> plan_for_gpus(Model& model, const EngineOptions& options,
                                     const std::optional<TowerNeeds>& tower) {
  std::vector<size_t> budgets;
  for (const int index : gpu_indices(options)) {
    budgets.push_back(options.gpu_bytes
                          ? *options.gpu_bytes
                          : gpu_budget_bytes(options, open_cuda_device(index)->properties()));
  }
  if (budgets.empty()) return std::nullopt;
  return place_on_gpus(model, options, budgets, {.tower = tower});
}

Json gpu_json(const GpuPlan& plan, const Model& model, bool reads_images) {
  Json devices = Json::array();
  GpuShare all;
  for (const GpuShare& share : plan.shares) {
    devices.push_back({{"index", share.index},
                       {"first_layer", share.blocks.first},
                       {"layers", share.blocks.end - share.blocks.first},
                       {"weight_bytes", share.weight_bytes},
                       {"state_bytes", share.state_bytes},
                       {"scratch_bytes", share.scratch_bytes}});
    all.weight_bytes += share.weight_bytes;
    all.scratch_bytes += share.scratch_bytes;
  }
  Json json = {{"weight_bytes", all.weight_bytes},
               {"state_bytes", plan.state_bytes},
               {"scratch_bytes", all.scratch_bytes},
               {"weight_bytes_on_cpu", model.weights->offloaded_bytes()},
               {"expert_layers_on_cpu", model.weights->offloaded_layers(true)},
               {"layers_on_cpu", model.weights->offloaded_layers(false)},
               {"head_on_cpu", model.weights->is_head_offloaded()},
               {"devices", std::move(devices)}};
  if (reads_images) json["tower_on_cpu"] = !plan.has_tower;
  return json;
}

void print_gpu_rows(const GpuPlan& plan, const Model& model, bool reads_images) {
  for (const GpuShare& share : plan.shares) {
    const auto [first, end] = share.blocks;
    std::vector<std::string> parts;
    if (first + 1 == end) parts.push_back(fmt::format("layer {}", end));
    if (first + 1 < end) parts.push_back(fmt::format("layers {} to {}", first + 1, end));
    if (end == model.blocks && model.head != nullptr && !model.weights->is_head_offloaded())
      parts.emplace_back("the head");
    if (end == model.blocks && plan.has_tower) parts.emplace_back("the vision tower");
    print_info_row(fmt::format("on cuda:{}", share.index),
                   parts.empty() ? "nothing"
                                 : fmt::format("{}: {} of weights, {} for state, {} of scratch",
                                               list_text(parts), format_bytes(share.weight_bytes),
                                               format_bytes(share.state_bytes),
                                               format_bytes(share.scratch_bytes)));
  }
  const std::string offloaded =
      describe_offloading(*model.weights, reads_images && !plan.has_tower);
  print_info_row("on the CPU", offloaded.empty() ? "nothing" : offloaded);
}

}  // namespace lockstep::cli
