// Drafts a whole block in one pass, with DFlash or DFlash2.
#include <algorithm>
#include <cmath>
#include <limits>

#include "backend/table_rows.h"
#include "engine/drafting/feature_session.h"
#include "engine/drafting/learned_drafter.h"
#include "engine/sampling/logprobs.h"

namespace lockstep {
namespace {

class BlockSession final : public FeatureSession {
 public:
  BlockSession(const BlockModel& model, DraftRuntime& runtime, std::string salt,
               size_t prompt_tokens)
      : FeatureSession(runtime, std::move(salt), prompt_tokens, 0),
        model_(model),
        hidden_{{model.blocks - 1}} {}

  // The block always has the size that the drafter was trained with, since its rows see each other.
  // Once it is computed, each further draft is free, so none is left out for want of confidence.
  void propose(DraftOrder& order) {
    const std::span<const TokenId> tokens = order.tokens;
    const Proposal& proposal = order.proposal;
    if (!runtime_.reserve(sequence_, sequence_.end().index + model_.block_tokens)) return;
    const std::vector<size_t> shortlist = runtime_.shortlist_for(tokens);
    std::vector<TokenId> block(model_.block_tokens, model_.mask);
    block[0] = tokens.back();
    Snapshot before_block = sequence_.snapshot();
    Span span = span_of(block);
    span.logit_rows = block.size() - 1;
    span.shortlist = shortlist;
    if (model_.selector) span.hidden = &hidden_;
    runtime_.runner().forward({&span, 1}, [&](const LogitsRow& row) {
      const size_t index = row.position.index - span.start.index;
      if (index != proposal.tokens.size() + 1 || index > order.depth || !row.is_finite) return;
      const std::span<const float> logits =
          model_.selector
              ? rescored(row.values, index, index == 1 ? block[0] : proposal.tokens.back())
              : row.values;
      order.extend(logits);
    });
    sequence_.rewind(std::move(before_block));
  }

 private:
  // The likeliest tokens each gain the product of their code, the previous token's and the row's.
  // The others are ruled out.
  std::span<const float> rescored(std::span<const float> logits, size_t row, TokenId previous) {
    const CandidateSelector& selector = *model_.selector;
    const size_t rank = selector.projection->matrix.outputs;
    std::vector<float> own(rank);
    runtime_.project(selector.projection, &hidden_.values[row * model_.width], own.data());

    const auto code_of = [&](const Table& table, size_t token) {
      std::vector<float> code(rank);
      read_table_row(table, token, code);
      return code;
    };
    const std::vector<float> before = code_of(selector.predecessors, index_of(previous));

    scores_.assign(logits.size(), -std::numeric_limits<float>::infinity());
    for (const auto& [token, logit] : likeliest_tokens(logits, selector.candidates)) {
      const std::vector<float> code = code_of(selector.successors, index_of(token));
      float score = logit;
      for (size_t i = 0; i < rank; ++i) score += before[i] * own[i] * code[i];
      if (std::isfinite(score)) scores_[index_of(token)] = score;
    }
    return scores_;
  }

  const BlockModel& model_;
  HiddenStates hidden_;
  std::vector<float> scores_;
};

}  // namespace

std::unique_ptr<Drafter> make_block_drafter(BlockModel model) {
  const DrafterTraits traits = {.name = model.selector ? "dflash2" : "dflash",
                                .max_depth = std::min(model.block_tokens - 1, kMaxDraftDepth),
                                .taps = model.taps,
                                .marginal_cost = 0.01};
  return std::make_unique<LearnedDrafter<BlockSession, BlockModel>>(std::move(model), traits);
}

}  // namespace lockstep
