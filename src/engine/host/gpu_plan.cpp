#include "engine/host/gpu_plan.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "backend/cuda/cuda_backend.h"
#include "base/error.h"
#include "base/message_text.h"
#include "engine/scheduling/scheduler.h"
#include "models/runner.h"
#include "models/vision/tower_pass.h"

namespace lockstep {
namespace {

// Without --ctx, weights give way only to so many tokens of state, since a model's own context is
// often more than the GPU could hold with no weights at all.
constexpr size_t kUsualTokens = 8192;

// A factor of 1 is exact, however large the number.
size_t scaled_bytes(size_t bytes, double factor) {
  constexpr double kMost = SIZE_MAX / 2;
  return factor == 1 ? bytes
                     : static_cast<size_t>(std::min(static_cast<double>(bytes) * factor, kMost));
}

// What some of a model's blocks need of the GPU that runs them. The GPU with the last blocks is the
// first one, which has the head and the companions too.
class GpuDemand {
 public:
  GpuDemand(const Model& model, const EngineOptions& options, const GpuCompanions& companions,
            bool has_tower)
      : model_(model),
        has_drafter_(companions.drafter_bytes > 0),
        companion_bytes_(companions.drafter_bytes) {
    const Weights& weights = *model.weights;
    const size_t tokens =
        options.context_tokens.value_or(std::min(model.context_tokens, kUsualTokens));
    const size_t chunk =
        std::min(options.chunk_tokens, options.context_tokens.value_or(model.context_tokens));
    // Neither an encoder's input nor some images can be cut in two.
    const size_t whole = model.readout      ? tokens
                         : companions.tower ? companions.tower->unsplittable_rows
                                            : 0;
    const size_t rows = whole > chunk ? std::bit_ceil(whole) : chunk;
    const size_t activations = Runner::most_activation_bytes(model, rows);
    const size_t backend_scratch = most_cuda_scratch_bytes(rows, weights.widest_input());
    scratch_ = activations + backend_scratch;
    first_scratch_ = scratch_ + (has_drafter_ ? activations : 0);
    if (has_tower) {
      const TowerNeeds& tower = *companions.tower;
      companion_bytes_ += tower.weight_bytes;
      const size_t shared_scratch = most_cuda_scratch_bytes(
          std::max(rows, kTowerStepRows), std::max(weights.widest_input(), tower.widest_input));
      first_scratch_ += tower.pass_bytes + (shared_scratch - backend_scratch);
    }

    // By default, up to half of the memory for state goes to snapshots. A drafter takes a quarter
    // as much again.
    size_t state = options.cache_bytes.value_or(request_state_bytes(model.state, chunk, tokens) *
                                                (model.state.needs_snapshots() ? 2 : 1)) +
                   options.snapshot_bytes.value_or(0);
    if (has_drafter_) state += divide_up(state, 4);
    // Running requests' windows and recurrent state count against the cache. A GPU's pools never
    // shrink, though, so pages may already have taken all of that.
    live_ = options.parallel * live_state_bytes(model.state, chunk, model.context_tokens);
    least_state_ = state + std::min(live_, state);

    const std::vector<size_t> each = weights.block_bytes(model.blocks);
    std::partial_sum(each.begin(), each.end(), std::back_inserter(bytes_before_));
    head_bytes_ = weights.resident_bytes() - bytes_before_.back();
  }

  [[nodiscard]] size_t live_bytes() const { return live_; }
  [[nodiscard]] size_t scratch_bytes(BlockRange blocks) const {
    return is_first(blocks) ? first_scratch_ : blocks.first < blocks.end ? scratch_ : 0;
  }
  [[nodiscard]] size_t companion_bytes(BlockRange blocks) const {
    return is_first(blocks) ? companion_bytes_ : 0;
  }

  // The budget for state may all go to one kind, so this is the largest share of any.
  [[nodiscard]] double state_share(BlockRange blocks) const {
    const StatePart part = state_of(model_, blocks);
    const StateOffsets all = model_.state.end();
    double share = 0;
    for (const auto kind :
         {&StateOffsets::page, &StateOffsets::window_page, &StateOffsets::recurrent}) {
      if (all.*kind == 0) continue;
      share = std::max(share, static_cast<double>(part.end.*kind - part.begin.*kind) /
                                  static_cast<double>(all.*kind));
    }
    return has_drafter_ && is_first(blocks) ? share + (1 - share) / 5 : share;
  }

  // With all of the blocks' matrices on the CPU.
  [[nodiscard]] size_t least_bytes(BlockRange blocks) const {
    return scratch_bytes(blocks) + companion_bytes(blocks) +
           scaled_bytes(least_state_, state_share(blocks));
  }
  [[nodiscard]] size_t bytes(BlockRange blocks) const {
    return least_bytes(blocks) + bytes_before_[blocks.end] - bytes_before_[blocks.first] +
           (is_first(blocks) ? head_bytes_ : 0);
  }

  // Up to 1, this is the part of the room for state that the least state takes, so the lowest
  // pressure gives the largest cache. Above 1, it grows with the matrices that would go to the CPU.
  [[nodiscard]] double pressure(BlockRange blocks, size_t budget) const {
    if (least_bytes(blocks) > budget) return kInfinity;
    if (bytes(blocks) > budget)
      return static_cast<double>(bytes(blocks)) / static_cast<double>(budget);
    const double state = static_cast<double>(least_state_) * state_share(blocks);
    return state / (state + static_cast<double>(budget - bytes(blocks)) + 1);
  }

 private:
  [[nodiscard]] bool is_first(BlockRange blocks) const { return blocks.end == model_.blocks; }

  const Model& model_;
  bool has_drafter_;
  size_t companion_bytes_;
  size_t scratch_ = 0;
  size_t first_scratch_ = 0;
  size_t live_ = 0;
  size_t least_state_ = 0;
  size_t head_bytes_ = 0;
  std::vector<size_t> bytes_before_ = {0};  // of the matrices, for each block
};

// By bisection. What holds at one pressure must hold at any higher one.
double least_pressure(FunctionRef<bool(double)> holds) {
  double too_low = 0;
  double enough = 1e9;
  for (int round = 0; round < 100; ++round) {
    const double trial = (too_low + enough) / 2;
    (holds(trial) ? enough : too_low) = trial;
  }
  return enough;
}

// Returns the ends for spread_blocks() that make the highest pressure on any GPU the lowest. For a
// trial pressure, the further GPUs take as many blocks as they can in turn, and the first must hold
// the rest.
std::vector<size_t> balance_blocks(const Model& model, const GpuDemand& demand,
                                   std::span<const size_t> budgets) {
  if (budgets.size() == 1) return {};
  const auto ends_at = [&](double pressure, size_t most_blocks) {
    std::vector<size_t> ends;
    BlockRange blocks;
    for (const size_t budget : budgets.subspan(1)) {
      blocks.first = blocks.end;
      while (blocks.end < most_blocks &&
             demand.pressure({blocks.first, blocks.end + 1}, budget) <= pressure)
        ++blocks.end;
      ends.push_back(blocks.end);
    }
    return ends;
  };
  const size_t spreadable = spreadable_blocks(model);
  const auto first_holds_rest = [&](double trial) {
    return demand.pressure({ends_at(trial, spreadable).back(), model.blocks}, budgets[0]) <= trial;
  };
  const size_t given = ends_at(least_pressure(first_holds_rest), spreadable).back();
  // Where the first GPU has the highest pressure whatever it gives away, the others can do better
  // than it does.
  return ends_at(
      least_pressure([&](double trial) { return ends_at(trial, given).back() == given; }), given);
}

// Returns nothing if the tower is wanted, and a matrix would have to go to the CPU for it.
std::optional<GpuPlan> place_blocks(Model& model, const EngineOptions& options,
                                    std::span<const size_t> budgets,
                                    const GpuCompanions& companions, bool has_tower) {
  const std::vector<int> indices = gpu_indices(options);
  LOCKSTEP_CHECK(indices.size() == budgets.size());
  Weights& weights = *model.weights;
  spread_blocks(model, {});
  const GpuDemand demand(model, options, companions, has_tower);
  spread_blocks(model, balance_blocks(model, demand, budgets));
  for (size_t device = 0; has_tower && device < budgets.size(); ++device) {
    if (demand.bytes(blocks_on(model, device)) > budgets[device]) return std::nullopt;
  }

  GpuPlan plan = {.has_tower = has_tower};
  size_t spare = SIZE_MAX;
  for (size_t device = 0; device < budgets.size(); ++device) {
    const BlockRange blocks = blocks_on(model, device);
    const size_t least = demand.least_bytes(blocks);
    const size_t scratch = demand.scratch_bytes(blocks);
    if (least > budgets[device]) {
      fail(ErrorKind::kLimit,
           "cuda:{} has {} to use{}, but even without weights this needs {} for state{} and {} for "
           "scratch; lower --ctx, or use --device cpu",
           indices[device], format_bytes(budgets[device]),
           budgets.size() > 1 ? " for the layers that the others have no room for" : "",
           format_bytes(least - scratch), companions.drafter_bytes > 0 ? " and the drafter" : "",
           format_bytes(scratch));
    }
    weights.offload(device, budgets[device] - least);
    const size_t held = weights.resident_bytes_on(device) + demand.companion_bytes(blocks);
    plan.shares.push_back({indices[device], blocks, held, scratch});
    if (const double share = demand.state_share(blocks); share > 0)
      spare = std::min(spare, scaled_bytes(budgets[device] - scratch - held, 1 / share));
  }
  const size_t overlap = std::min(demand.live_bytes(), spare / 2);
  plan.state_bytes = spare - overlap;
  for (GpuShare& each : plan.shares) {
    each.scratch_bytes += scaled_bytes(overlap, demand.state_share(each.blocks));
    each.state_bytes = scaled_bytes(plan.state_bytes, demand.state_share(each.blocks));
  }
  return plan;
}

}  // namespace

// The driver needs a little for the kernels' code and for graphs.
size_t gpu_budget_bytes(const EngineOptions& options, const cuda::DeviceProperties& device) {
  if (options.gpu_bytes > device.free_bytes) {
    fail(ErrorKind::kLimit, "--gpu-ram is {}, but {} has {} free", format_bytes(*options.gpu_bytes),
         device.label(), format_bytes(device.free_bytes));
  }
  return options.gpu_bytes.value_or(device.free_bytes / 20 * 19);
}

// Every token waits for a matrix on the CPU, and only a new picture for the tower. Many users send
// no pictures, so the tower may cost them at most a quarter of a context that they have not
// limited.
GpuPlan place_on_gpus(Model& model, const EngineOptions& options, std::span<const size_t> budgets,
                      const GpuCompanions& companions) {
  const auto without_tower = [&] {
    return *place_blocks(model, options, budgets, companions, false);
  };
  if (!companions.tower) return without_tower();
  const size_t whole_context =
      request_state_bytes(model.state, options.chunk_tokens, model.context_tokens);
  const size_t least_state = options.context_tokens || options.cache_bytes
                                 ? 0
                                 : std::min(whole_context, without_tower().state_bytes / 4 * 3);
  const std::optional<GpuPlan> with_tower = place_blocks(model, options, budgets, companions, true);
  return with_tower && with_tower->state_bytes >= least_state ? *with_tower : without_tower();
}

std::string describe_offloading(const Weights& weights, bool with_tower) {
  std::vector<std::string> parts;
  if (with_tower) parts.emplace_back("the vision tower");
  if (const size_t layers = weights.offloaded_layers(true))
    parts.push_back(fmt::format("the routed experts of {} layer{}", layers, layers > 1 ? "s" : ""));
  if (const size_t layers = weights.offloaded_layers(false))
    parts.push_back(fmt::format("all the matrices of {} layer{}", layers, layers > 1 ? "s" : ""));
  if (weights.is_head_offloaded()) parts.emplace_back("the head");
  if (const size_t bytes = weights.offloaded_bytes() + weights.streamed_bytes())
    return fmt::format("{} ({} of the model's weights)", list_text(parts), format_bytes(bytes));
  return list_text(parts);
}

}  // namespace lockstep
