// A loaded model, with the back end that runs it.
#pragma once

#include <optional>

#include "engine/host/gpu_plan.h"
#include "engine/host/host.h"
#include "lockstep/progress.h"
#include "models/runner.h"

namespace lockstep {

class Runtime {
 public:
  // Checks the options, the model and the kernels, and reads no weight yet. With a recipe, the
  // model is an encoder.
  Runtime(const Checkpoint& checkpoint, const EngineOptions& options,
          std::shared_ptr<Host> host = Host::of_this_process(),
          const EncoderRecipe* recipe = nullptr);

  // Says so if weights will run from their file, or beside a GPU on the CPU, for want of memory.
  void report_streaming(FunctionRef<void(std::string_view)> notice) const;

  // Must be called once, before runner().
  void load(const ProgressCallback& progress);

  [[nodiscard]] const Model& model() const { return model_; }
  MemoryLedger::Account& account() { return account_; }
  [[nodiscard]] bool is_on_gpu() const { return !gpus_.empty(); }
  [[nodiscard]] std::vector<std::string> gpu_names() const;
  // On a GPU, has plan_state() look for room for the tower.
  void expect_tower(TowerNeeds tower) { companions_.tower = std::move(tower); }
  // Returns what state may take by default, beside the weights and those of the drafters. On a GPU,
  // it may move more matrices to the host for the drafters' sake.
  size_t plan_state(const EngineOptions& options, size_t drafter_bytes, size_t drafter_table_bytes);
  // What state may take of the host's memory, once so many more bytes of weights are loaded.
  [[nodiscard]] size_t spare_bytes(size_t unloaded_bytes) const;
  // What a drafter that the user has not asked for may take.
  [[nodiscard]] size_t room_for_drafter(const EngineOptions& options) const;
  [[nodiscard]] Isa isa() const { return isa_; }
  [[nodiscard]] size_t threads() const { return pool_->threads(); }
  ThreadPool& pool() { return *pool_; }
  [[nodiscard]] size_t context_tokens() const { return context_tokens_; }
  [[nodiscard]] size_t chunk_tokens() const { return chunk_tokens_; }

  // Raises kSystem if a file that weights are read from has changed, or a GPU has failed.
  void require_sound() const;

  // Raises kLimit if the context cannot hold `tokens`; `what` is as in "the prompt has".
  void require_room(size_t tokens, std::string_view what) const;

  Runner& runner() { return *runner_; }
  // The same, after making room for a step of `rows`, since neither an encoder's input nor
  // some images can be cut in two.
  Runner& runner_for(size_t rows);

  // The model's own, if the first GPU has room for the tower. On the CPU, a tower has a back end to
  // itself. Either can load it while steps go on.
  [[nodiscard]] std::shared_ptr<Backend> tower_backend() const {
    return gpu_plan_.has_tower ? model_.weights->backend() : host_->make_backend(isa_, pool_);
  }
  // Raises kNumeric if a tuned kernel that the model needs disagrees with its definition.
  void check_kernels(const Model& model) const;

  // Of the first GPU, or of the tuned kernels in use, or else of the CPU's best.
  Work measure_ceilings();

 private:
  [[nodiscard]] std::shared_ptr<Backend> make_backend(size_t device) const;
  void check_gpu(size_t device, std::span<const WeightType> types, KvType kv) const;
  void place_weights(const EngineOptions& options);

  std::shared_ptr<Host> host_;
  MemoryLedger::Account account_;
  Isa isa_;
  std::shared_ptr<ThreadPool> pool_;
  std::vector<std::shared_ptr<cuda::Device>> gpus_;
  GpuCompanions companions_;
  GpuPlan gpu_plan_;
  Model model_;
  size_t context_tokens_;
  size_t chunk_tokens_;
  size_t overflow_bytes_ = 0;  // of the weights
  std::optional<Runner> runner_;
};

}  // namespace lockstep
