// Where a model's parts go, for the memory that its GPUs have.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include "base/random.h"
#include "support/errors.h"
#include "support/tiny_model.h"
#include "unit/cuda/emulated_engine.h"

namespace lockstep {
namespace {

TEST(GpuPlan, MovesRoutedExpertsFirstAndThenWholeLayers) {
  const TinyCheckpoint tiny({.architecture = "qwen4exp"});
  const EngineOptions options = on_gpu({});
  const auto layers_moved = [&](size_t missing_bytes) {
    Model model = inspect_model(tiny.checkpoint, {});
    const size_t budget = budget_lacking(tiny.checkpoint, options, missing_bytes);
    const GpuShare plan = place_on_one(model, options, budget);
    EXPECT_EQ(plan.weight_bytes + plan.scratch_bytes + plan.state_bytes, budget);
    EXPECT_GE(plan.state_bytes, 2 * kCacheBytes);
    return std::pair<int, int>(model.weights->offloaded_layers(true),
                               model.weights->offloaded_layers(false));
  };
  constexpr size_t kLayersExperts = 5 * (3 * kPanelRows * 32 * sizeof(float));
  EXPECT_EQ(layers_moved(0), std::pair(0, 0));
  EXPECT_EQ(layers_moved(1), std::pair(1, 0));
  EXPECT_EQ(layers_moved(2 * kLayersExperts), std::pair(2, 0));
  EXPECT_EQ(layers_moved(2 * kLayersExperts + 1).first, 2);
  EXPECT_GE(layers_moved(2 * kLayersExperts + 1).second, 1);
}

TEST(GpuPlan, MovesWeightsToMakeRoomForADrafter) {
  const TinyCheckpoint tiny;
  const EngineOptions options = on_gpu({});
  Model model = inspect_model(tiny.checkpoint, {});
  constexpr size_t kDrafterBytes = 1 << 20;
  const GpuShare ample = place_on_one(model, options, SIZE_MAX, {kDrafterBytes});
  const size_t state = 2 * kCacheBytes / 4 * 5;
  const size_t enough = ample.weight_bytes + ample.scratch_bytes + state;
  EXPECT_GE(place_on_one(model, options, enough - 1, {kDrafterBytes}).state_bytes, state);
  EXPECT_EQ(model.weights->offloaded_layers(false), 1);
  EXPECT_EQ(place_on_one(model, options, enough, {kDrafterBytes}).state_bytes, state);
  EXPECT_EQ(model.weights->offloaded_layers(false), 0);
}

TEST(GpuPlan, RefusesWhatCannotBeHonoured) {
  const TinyCheckpoint tiny;
  const auto refusal = [&](ErrorKind kind, std::string_view words, const EngineOptions& options) {
    return raises(kind, words, [&] { emulated_engine(tiny.checkpoint.path, options); });
  };
  for (const char* device : {"gpu", "cuda:", "cuda:-1", "cuda:1x", "", "cuda:0,", "cuda:0,,1",
                             "cuda,1", "cuda:0,cpu", "0,1"})
    EXPECT_TRUE(
        refusal(ErrorKind::kInvalidArgument, "expected cpu, cuda or cuda:N", {.device = device}));
  EXPECT_TRUE(refusal(ErrorKind::kInvalidArgument, "cuda:1 twice", {.device = "cuda:1,0,1"}));
  EXPECT_TRUE(refusal(ErrorKind::kInvalidArgument, "needs --device cuda", {.gpu_bytes = 1 << 30}));
  EXPECT_TRUE(
      refusal(ErrorKind::kLimit, "even without weights", {.device = "cuda", .gpu_bytes = 1 << 20}));
  EXPECT_TRUE(
      refusal(ErrorKind::kLimit, "free", {.device = "cuda:0", .gpu_bytes = size_t{1} << 40}));
}

TEST(GpuPlan, ReadsAListAsItIsTyped) {
  for (const char* device : {"cuda:2,0", "cuda:2, 0", "cuda:2,cuda:0"})
    EXPECT_EQ(gpu_indices({.device = device}), std::vector({2, 0})) << device;
}

TEST(GpuPlan, GivesUpTheTowerBeforeAnyMatrix) {
  const TinyCheckpoint tiny;
  const EngineOptions options = on_gpu({});
  Model model = inspect_model(tiny.checkpoint, {});
  const GpuCompanions companions = {.tower = TowerNeeds{.weight_bytes = 3000, .pass_bytes = 500}};
  const GpuShare ample = place_on_one(model, options, SIZE_MAX, companions);
  EXPECT_EQ(ample.weight_bytes, model.weights->resident_bytes() + 3000);
  size_t budget = ample.weight_bytes + ample.scratch_bytes + 2 * kCacheBytes;
  EXPECT_TRUE(place_on_gpus(model, options, {&budget, 1}, companions).has_tower);
  --budget;
  EXPECT_FALSE(place_on_gpus(model, options, {&budget, 1}, companions).has_tower);
  EXPECT_EQ(model.weights->offloaded_bytes(), 0);
}

TEST(GpuPlan, LetsTheTowerCostAQuarterOfAContextThatTheUserHasNotLimited) {
  const TinyCheckpoint tiny({.context = 1 << 20});
  Model model = inspect_model(tiny.checkpoint, {});
  EngineOptions options = {.device = "cuda"};
  const GpuShare ample = place_on_one(model, options, SIZE_MAX);
  const size_t budget = ample.weight_bytes + ample.scratch_bytes + (100 << 20);
  const auto has_tower_of = [&](size_t bytes) {
    return place_on_gpus(model, options, {&budget, 1}, {.tower = TowerNeeds{bytes}}).has_tower;
  };
  EXPECT_TRUE(has_tower_of(24 << 20));
  EXPECT_FALSE(has_tower_of(26 << 20));
  options.context_tokens = 8192;
  EXPECT_TRUE(has_tower_of(90 << 20));
}

// At four bits, one of this model's three blocks is smaller than its head, and two are larger.
TEST(GpuPlan, KeepsLayersInTheRoomThatIsTooSmallForTheHead) {
  Model model = inspect_model(open_checkpoint(LOCKSTEP_FIXTURES "/caller"), {Quant::kQ4_0});
  const auto offloaded_for = [&](size_t room) {
    spread_blocks(model, {});
    model.weights->offload(0, room);
    return describe_offloading(*model.weights, false);
  };
  const size_t head_bytes = model.head->matrix.bytes();
  EXPECT_TRUE(offloaded_for(head_bytes).starts_with("all the matrices of 3 layers ("));
  EXPECT_TRUE(
      offloaded_for(head_bytes - 1).starts_with("all the matrices of 2 layers, the head ("));
}

TEST(GpuPlan, SpreadsBlocksByTheRoomOnEachGpu) {
  const TinyCheckpoint tiny({.layers = 12});
  Model model = inspect_model(tiny.checkpoint, {});
  const size_t scratch = place_on_one(model, on_gpu({}), SIZE_MAX).scratch_bytes;
  const auto blocks_for = [&](std::vector<size_t> budgets) {
    for (size_t& budget : budgets) budget = scratch + (budget << 20);
    std::vector<size_t> counts;
    for (const GpuShare& share : place_on_gpus(model, on_gpu({}, "cuda:0,1,2"), budgets).shares)
      counts.push_back(share.blocks.end - share.blocks.first);
    return counts;
  };
  EXPECT_EQ(blocks_for({100, 100, 100}), std::vector<size_t>({4, 4, 4}));
  EXPECT_EQ(blocks_for({100, 300, 200}), std::vector<size_t>({2, 6, 4}));
  EXPECT_EQ(blocks_for({100, 0, 100}), std::vector<size_t>({6, 0, 6}));
  EXPECT_EQ(blocks_for({100, 60000, 50000}), std::vector<size_t>({1, 6, 5}));
  // None of these could hold the cache alone.
  EXPECT_EQ(blocks_for({6, 6, 6}), std::vector<size_t>({4, 4, 4}));
  EXPECT_EQ(model.weights->offloaded_bytes(), 0);
}

TEST(GpuPlan, KeepsEachGpuWithinItsBudget) {
  Random random(1);
  size_t split_plans = 0;
  for (TinyFamily family : tiny_families()) {
    family.shape.layers = 7;
    const TinyCheckpoint tiny(family.shape);
    Model model = inspect_model(tiny.checkpoint, {});
    const size_t all_bytes = model.weights->resident_bytes();
    EngineOptions options = on_gpu({.context_tokens = 32, .parallel = 1});
    options.cache_bytes = options.snapshot_bytes = all_bytes / 16;
    const size_t scratch = place_on_one(model, options, SIZE_MAX).scratch_bytes;
    options.device = "cuda:0,1,2";
    for (size_t round = 0; round < 30; ++round) {
      SCOPED_TRACE(fmt::format("{}, round {}", family.name, round));
      std::vector<size_t> budgets(3);
      for (size_t& budget : budgets) budget = scratch + all_bytes / 4 + random.below(all_bytes / 3);
      const GpuPlan plan = place_on_gpus(model, options, budgets);
      EXPECT_GE(plan.state_bytes + 2, all_bytes / 16 * 2);  // shares are rounded down
      size_t placed = model.weights->offloaded_bytes();
      split_plans += placed > 0;
      for (size_t i = 0; i < budgets.size(); ++i) {
        const GpuShare& share = plan.shares[i];
        EXPECT_LE(share.weight_bytes + share.scratch_bytes + share.state_bytes, budgets[i]);
        placed += share.weight_bytes;
      }
      EXPECT_EQ(placed, all_bytes);
    }
  }
  EXPECT_GT(split_plans, 10);
}

}  // namespace
}  // namespace lockstep
