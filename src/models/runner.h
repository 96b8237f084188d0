// The forward pass: the only way to run a model.
#pragma once

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "models/model.h"
#include "state/sequence.h"

namespace lockstep {

// The logits that follow the token at `position`. They last only as long as the call that gets
// them.
struct LogitsRow {
  size_t span;
  Position position;
  std::span<const float> values;
  bool is_finite;  // they, and the sequence up to them

  // Raises kNumeric unless every value is finite.
  [[nodiscard]] std::span<const float> checked() const;
};

// Raises kInvalidArgument for a token that the model's vocabulary lacks.
void require_known_tokens(const Model& model, std::span<const TokenId> tokens);

// Holds the scratch memory for steps of up to `max_rows` tokens. One thread at a time may use it.
class Runner {
 public:
  Runner(const Model& model, const KernelTable& kernels, ThreadPool& pool, size_t max_rows);

  [[nodiscard]] size_t max_rows() const { return max_rows_; }

  // Computes the spans, of which each sequence has at most one, and advances their sequences.
  // Logits come in order, a few rows at a time, so [tokens, vocabulary] is never built.
  void forward(std::span<const Span> step, FunctionRef<void(const LogitsRow&)> on_logits);

  // Follows a forward() that had drafts: each sequence keeps the first so many of its own.
  void settle_drafts(std::span<const Span> step, std::span<const size_t> accepted);

  // From now on, keeps the output of these blocks for every row. That of the last is taken after
  // the final norm; several streams are all taken, before their final mix.
  void tap(std::vector<size_t> blocks);
  // Of the last step, side by side.
  [[nodiscard]] Rows tapped() const { return tapped_.first(taps_.empty() ? 0 : tokens_.size()); }

  // For a drafter: computes only the logits in these panels of the head, which ascend, and gives
  // minus infinity for the others. With none, or with a head that is not in memory, computes all.
  void shorten_head(std::span<const size_t> panels);
  Backend& backend() { return backend_; }

  // Adds the cost of each later operation to `profile`, unless it is null.
  void record_in(Profile* profile) { backend_.record_in(profile); }

  // A bound, of which only what a step touches becomes resident.
  static size_t most_scratch_bytes(const Model& model, size_t max_rows, size_t threads);
  // Fills the scratch memory with NaN, to show that nothing stale is read.
  void poison_scratch();

 private:
  static constexpr size_t kHeadRows = 24;

  class RowBuffer {
   public:
    RowBuffer(size_t rows, size_t width)
        : width_(width), memory_(rows * Rows::stride_for(width) * sizeof(float)) {}
    [[nodiscard]] Rows first(size_t rows) const {
      return {memory_.data<float>(), rows, width_, Rows::stride_for(width_)};
    }
    [[nodiscard]] const Memory& memory() const { return memory_; }

   private:
    size_t width_;
    Memory memory_;
  };

  struct HeadPart {
    Linear linear;
    size_t first_output;
  };

  void lay_out(std::span<const Span> step);
  StepRows embed(std::span<const Span> step);
  Rows run_layers(std::span<const Span> step, const StepRows& rows);
  void keep_taps(size_t layers_done, Rows residual);
  void mark_faults(std::span<const Span> step, Rows residual);
  void run_head(std::span<const Span> step, Rows hidden,
                FunctionRef<void(const LogitsRow&)> on_logits);

  const Model& model_;
  size_t max_rows_;
  Backend backend_;
  RowBuffer residual_;
  RowBuffer embeddings_;
  RowBuffer branch_;
  RowBuffer rotations_;
  RowBuffer scratch_;
  RowBuffer logits_;
  RowBuffer features_;
  RowBuffer tapped_{0, 0};
  std::vector<size_t> taps_;
  std::vector<HeadPart> head_parts_;

  // The step being computed.
  std::vector<size_t> tokens_;
  std::vector<size_t> positions_;
  std::vector<KeyRange> visible_;
  std::vector<std::byte*> pages_;
  std::vector<SpanView> spans_;
  std::vector<size_t> wanted_rows_;
  std::vector<size_t> wanted_spans_;
};

}  // namespace lockstep
