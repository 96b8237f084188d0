// The forward pass: the only way to run a model.
#pragma once

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "base/thread_pool.h"
#include "models/model.h"
#include "models/pipeline.h"
#include "state/span.h"

namespace lockstep {

// The logits that follow the token at `position`. They last only as long as the call that gets
// them.
struct LogitsRow {
  size_t span;
  Position position;
  std::span<const float> values;
  bool is_finite;  // whether they are, and so was everything in the sequence before them

  // Raises kNumeric unless every value is finite.
  [[nodiscard]] std::span<const float> checked() const;
};

// Raises kInvalidArgument for a token that the model's vocabulary lacks.
void require_known_tokens(const Model& model, std::span<const TokenId> tokens);

// Holds the activations of steps of up to `max_rows` tokens. One thread at a time may use it.
class Runner {
 public:
  using LogitsCallback = FunctionRef<void(const LogitsRow&)>;

  Runner(const Model& model, size_t max_rows);

  [[nodiscard]] size_t max_rows() const { return max_rows_; }

  // Computes the spans, of which each sequence has at most one, and advances their sequences.
  // Hidden states are delivered first. Logits then come in order, a few rows at a time, so [tokens,
  // vocabulary] is never built. If a file that the weights are read from has changed, it raises
  // kSystem before anything wrong is delivered, and the sequences must then be dropped.
  // With a `pool`, different spans' logits may come at once, on its threads.
  void forward(std::span<const Span> step, LogitsCallback on_logits, ThreadPool* pool = nullptr);

  // Follows a forward() that had drafts: each sequence keeps the first so many of its own.
  void settle_drafts(std::span<const Span> step, std::span<const size_t> accepted);

  // A bound, of which only what a step touches becomes resident. The back end has its own scratch.
  static size_t most_activation_bytes(const Model& model, size_t max_rows);
  // Fills the scratch memory with NaN, to show that nothing stale is read.
  void poison_scratch();

 private:
  static constexpr size_t kHeadRows = 24;

  // Consecutive outputs of the head.
  struct HeadPart {
    Linear linear;
    size_t first_output;
  };

  // A part of an image's rows that joins the residual stream between two layers.
  struct LaterRows {
    size_t after_layers;
    size_t first_row;
    Rows added;
  };

  void lay_out(std::span<const Span> step);
  void list_wanted_rows(std::span<const Span> step);
  void choose_head_parts(std::span<const size_t> shortlist);
  StepRows embed(std::span<const Span> step);
  void place_images(std::span<const Span> step, Rows residual);
  void add_types_and_positions(std::span<const Span> step, Rows residual);
  Rows run_layers(StepRows& rows);
  void keep_wanted_rows(StepRows& rows, Rows& residual);
  void keep_hidden(size_t layers_done, Rows residual);
  [[nodiscard]] Rows verdicts(size_t first, size_t count) const;
  Rows run_head(Rows hidden);
  void collect(std::span<const Span> step);
  void deliver(std::span<const Span> step, size_t first_wanted, Rows logits,
               LogitsCallback on_logits, ThreadPool* pool);
  void download_logits(Rows row, std::vector<float>& logits);

  const Model& model_;
  Backend& backend_;
  size_t max_rows_;
  DraftTape tape_;
  Pipeline pipeline_;
  RowBuffer residual_;
  RowBuffer embeddings_;
  RowBuffer branch_;
  RowBuffer rotations_;
  RowBuffer scratch_;
  RowBuffer features_;
  RowBuffer image_rows_;
  RowBuffer hidden_;
  RowBuffer logits_;
  RowBuffer verdicts_;  // whether each of the step's rows is finite, then each row of logits_
  std::vector<float> host_verdicts_;
  std::vector<std::vector<float>> host_logits_;  // one row for each span that is delivered at once

  // The step being computed.
  std::vector<size_t> tokens_;
  std::vector<size_t> positions_;
  std::vector<KeyRange> visible_;
  std::vector<std::byte*> pages_;
  std::vector<SpanView> spans_;
  std::vector<size_t> wanted_blocks_;
  bool hidden_is_of_logit_rows_ = false;
  Rows hidden_rows_;
  std::vector<HeadPart> head_parts_;
  std::vector<LaterRows> later_image_rows_;

  // Its rows that want logits.
  struct WantedRows {
    std::vector<size_t> rows;      // in the whole step
    std::vector<size_t> in_spans;  // the span of each
    std::vector<size_t> tokens;
    std::vector<size_t> positions;
    std::vector<SpanView> spans;  // of a step that has only these rows
  };
  WantedRows wanted_;
};

}  // namespace lockstep
