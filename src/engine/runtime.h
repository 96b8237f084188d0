// A loaded model, with the threads, kernels and memory that run it.
#pragma once

#include <span>

#include "base/progress.h"
#include "models/runner.h"

namespace lockstep {

class Runtime {
 public:
  // Checks the options, the model and the kernels, and reads no weight yet.
  Runtime(const Checkpoint& checkpoint, const EngineOptions& options);

  // Must be called once, before anything is computed.
  void load(const ProgressCallback& progress);

  [[nodiscard]] const Model& model() const { return model_; }
  [[nodiscard]] const KernelTable& kernels() const { return kernels_; }
  [[nodiscard]] Isa isa() const { return isa_; }
  [[nodiscard]] size_t threads() const { return pool_.threads(); }
  [[nodiscard]] size_t context_tokens() const { return context_tokens_; }
  PagePool& pages() { return pages_; }

  // Raises kLimit if the context cannot hold `tokens`; `what` is as in "the prompt has".
  void require_room(size_t tokens, std::string_view what) const;

  // Computes `tokens` after the sequence's end, in chunks, with logits for the last `logit_rows`.
  // `proceed(tokens done)` is asked before each chunk; returns false if it said no.
  bool extend(Sequence& sequence, std::span<const TokenId> tokens, size_t logit_rows,
              FunctionRef<void(const LogitsRow&)> on_logits, FunctionRef<bool(size_t)> proceed);

 private:
  Isa isa_;
  KernelTable kernels_;
  ThreadPool pool_;
  Model model_;
  size_t context_tokens_;
  size_t chunk_tokens_;
  PagePool pages_;
  std::optional<Runner> runner_;
};

}  // namespace lockstep
