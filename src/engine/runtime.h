// A loaded model, with the threads and kernels that run it.
#pragma once

#include <optional>

#include "lockstep/progress.h"
#include "models/runner.h"

namespace lockstep {

// What state and scratch memory are given beside the weights, however little is free.
inline constexpr size_t kLeastSpareBytes = 320 << 20;

class Runtime {
 public:
  // Checks the options, the model and the kernels, and reads no weight yet.
  Runtime(const Checkpoint& checkpoint, const EngineOptions& options);

  // Says so if weights will run from their file for want of memory.
  void report_streaming(FunctionRef<void(std::string_view)> notice) const;

  // Must be called once, before anything is computed.
  void load(const ProgressCallback& progress);

  [[nodiscard]] const Model& model() const { return model_; }
  [[nodiscard]] const KernelTable& kernels() const { return kernels_; }
  [[nodiscard]] Isa isa() const { return isa_; }
  [[nodiscard]] size_t threads() const { return pool_.threads(); }
  [[nodiscard]] size_t context_tokens() const { return context_tokens_; }
  [[nodiscard]] size_t chunk_tokens() const { return chunk_tokens_; }

  // Raises kLimit if the context cannot hold `tokens`; `what` is as in "the prompt has".
  void require_room(size_t tokens, std::string_view what) const;

  void forward(std::span<const Span> step, FunctionRef<void(const LogitsRow&)> on_logits) {
    runner_->forward(step, on_logits);
  }

  void settle_drafts(std::span<const Span> step, std::span<const size_t> accepted) {
    runner_->settle_drafts(step, accepted);
  }
  void tap(std::vector<size_t> blocks) { runner_->tap(std::move(blocks)); }
  [[nodiscard]] Rows tapped() const { return runner_->tapped(); }
  // For a drafter, which runs between the steps.
  ThreadPool& pool() { return pool_; }

  void record_in(Profile* profile) { runner_->record_in(profile); }
  // Of the tuned kernels in use, or else of the CPU's best.
  Work measure_ceilings();

 private:
  Isa isa_;
  KernelTable kernels_;
  ThreadPool pool_;
  Model model_;
  size_t context_tokens_;
  size_t chunk_tokens_;
  size_t overflow_bytes_ = 0;  // of the weights
  std::optional<Runner> runner_;
};

}  // namespace lockstep
