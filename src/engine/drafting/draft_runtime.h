// A drafter's model at work, with a cache of its own. The target never waits for that state, or
// for room in it: a request that finds none drafts less well, or not at all.
#pragma once

#include "engine/drafting/drafter.h"
#include "models/runner.h"
#include "state/prefix_tree.h"

namespace lockstep {

class DraftRuntime {
 public:
  // Loads the model, which outlives it.
  DraftRuntime(const Model& model, const DraftSetting& setting, size_t max_rows);

  [[nodiscard]] const Model& model() const { return model_; }
  [[nodiscard]] bool has_prefix_cache() const { return prefix_cache_; }
  Runner& runner() { return runner_; }
  Sequence new_sequence() { return Sequence(pools_); }

  // Gives the sequence pages for `tokens` in all. False if the model or the budget cannot hold
  // them.
  bool reserve(Sequence& sequence, size_t tokens);
  // Moves the sequence as far along `key` as the cache allows.
  void resume(Sequence& sequence, CacheKey key);
  void publish(Sequence& sequence, CacheKey key);

  // With a large vocabulary, only some panels of the head are scored: those that hold the commonest
  // tokens, and those that a request has lately used. They ascend; none stands for all.
  [[nodiscard]] std::vector<size_t> shortlist_for(std::span<const TokenId> tokens) const;
  // Runs the spans in as few steps as hold them, and passes on the logits that are finite.
  void forward(std::span<const Span> spans,
               FunctionRef<void(size_t span, std::span<const float> logits)> on_logits);
  // Projects one row, in the host's memory.
  void project(const Linear* linear, const float* input, float* output);

 private:
  const Model& model_;
  size_t cache_bytes_;
  bool prefix_cache_;
  StatePools pools_;
  PrefixTree tree_;
  Runner runner_;
  RowBuffer projected_;
};

}  // namespace lockstep
