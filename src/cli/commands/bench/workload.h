// The work that `lockstep bench` times.
#pragma once

#include <algorithm>
#include <deque>

#include "base/random.h"
#include "base/stopwatch.h"
#include "cli/commands/bench/profile_report.h"
#include "engine/runtime.h"
#include "models/spreading.h"

namespace lockstep::cli {

// `sequences` at once each get `tokens`, with logits after each `stride`.
struct Exercise {
  size_t tokens;
  size_t stride;
  size_t sequences;
};

// Random tokens, computed by the forward pass alone after a context that is computed once.
class Workload {
 public:
  Workload(Runtime& runtime, size_t depth, size_t longest, const ProgressCallback& progress)
      : runtime_(runtime),
        pools_(runtime.model().state, state_parts(runtime.model())),
        tokens_(depth + longest) {
    Random random(0);
    for (TokenId& token : tokens_) token = token_at(random.below(runtime.model().vocabulary));
    const Sequence& context = context_.emplace_back(pools_);
    for (size_t done = 0; done < depth; done = context.end().index) {
      if (progress) progress({"depth", done, depth, ProgressUnit::kTokens});
      extend(context_, std::min(runtime.chunk_tokens(), depth - done));
    }
    if (progress) progress({"depth", depth, depth, ProgressUnit::kTokens});
  }

  void warm_up(const Exercise& exercise) {
    const size_t brief = std::min(exercise.tokens, std::max<size_t>(runtime_.chunk_tokens(), 64));
    run_once({brief, std::min(exercise.stride, brief), exercise.sequences}, false);
  }

  void record_in(Profile* profile) {
    const Model& model = runtime_.model();
    for (size_t device = 0; device < model.devices(); ++device)
      model.on(device).backend().record_in(profile);
  }

  Measurement run_once(const Exercise& exercise, bool with_profile) {
    std::deque<Sequence> sequences = branch(exercise.sequences);
    Measurement result = {.tokens = exercise.tokens * exercise.sequences};
    record_in(with_profile ? &result.profile : nullptr);
    const Stopwatch stopwatch;
    for (size_t done = 0; done < exercise.tokens; done += exercise.stride) {
      extend(sequences, exercise.stride);
    }
    result.seconds = stopwatch.seconds();
    record_in(nullptr);
    return result;
  }

  // The median of `repeat` runs after a warm-up.
  Measurement measure(const Exercise& exercise, size_t repeat, bool with_profile) {
    if (exercise.tokens == 0) return {};
    warm_up(exercise);
    std::vector<Measurement> runs(repeat);
    for (Measurement& run : runs) run = run_once(exercise, with_profile);
    std::ranges::sort(runs, {}, &Measurement::seconds);
    return runs[repeat / 2];
  }

  // What a step that verifies `rows` tokens costs, in steps that decode one. The two kinds take
  // turns, and every draft is accepted, which is the most to replay.
  double verification_cost(size_t rows, size_t pairs) {
    std::deque<Sequence> sequences = branch(1);
    std::vector<double> ratios;
    for (size_t pair = 0; pair <= pairs; ++pair) {
      const double plain = time_verifying(sequences[0], 1);
      const double ratio = time_verifying(sequences[0], rows) / plain;
      if (pair > 0) ratios.push_back(ratio);
    }
    std::sort(ratios.begin(), ratios.end());
    return ratios[pairs / 2];
  }

  // The most that has been in use.
  [[nodiscard]] size_t state_bytes() const {
    size_t bytes = 0;
    for (const PagePool* pool : {&pools_.pages, &pools_.window_pages, &pools_.recurrent}) {
      bytes += pool->pages_made() * pool->page_bytes();
    }
    return bytes;
  }

 private:
  std::deque<Sequence> branch(size_t count) {
    const Sequence& context = context_.front();
    std::deque<Sequence> sequences;
    for (size_t i = 0; i < count; ++i) {
      Sequence& sequence = sequences.emplace_back(pools_);
      if (context.end().index == 0) continue;
      sequence.share_pages(context.pages(), context.stored());
      sequence.restore(context.live());
    }
    return sequences;
  }

  double time_verifying(Sequence& sequence, size_t rows) {
    const Span span = {
        &sequence, sequence.end(), {&tokens_[sequence.end().index], rows}, rows, rows - 1};
    const Stopwatch stopwatch;
    runtime_.runner().forward({&span, 1},
                              [](const LogitsRow& row) { static_cast<void>(row.checked()); });
    runtime_.runner().settle_drafts({&span, 1}, {&span.draft_rows, 1});
    return stopwatch.seconds();
  }

  void extend(std::deque<Sequence>& sequences, size_t count) {
    while (count > 0) {
      const size_t rows = std::min(count, runtime_.chunk_tokens());
      count -= rows;
      std::vector<Span> step;
      step.reserve(sequences.size());
      for (Sequence& sequence : sequences) {
        step.push_back({&sequence,
                        sequence.end(),
                        {&tokens_[sequence.end().index], rows},
                        count == 0 ? 1u : 0u});
      }
      runtime_.runner().forward(step,
                                [](const LogitsRow& row) { static_cast<void>(row.checked()); });
    }
  }

  Runtime& runtime_;
  StatePools pools_;
  std::deque<Sequence> context_;  // just one
  std::vector<TokenId> tokens_;
};

}  // namespace lockstep::cli
