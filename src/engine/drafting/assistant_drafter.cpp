// Drafts with Gemma 4's assistant. It keeps no state, so it has nothing to catch up on or to cache.
#include <cmath>

#include "backend/table_rows.h"
#include "engine/drafting/learned_drafter.h"
#include "engine/sampling/logprobs.h"

namespace lockstep {
namespace {

class AssistantSession final : public DraftSession {
 public:
  static constexpr size_t kStepRows = 16;

  AssistantSession(const AssistantModel& model, DraftRuntime& runtime, const std::string& /*salt*/,
                   size_t /*prompt_tokens*/)
      : model_(model), runtime_(runtime), hidden_{{model.blocks - 1}} {}

  void observe(std::span<const TokenId> /*tokens*/, Position start,
               std::span<const float> features) override {
    if (features.empty()) return;
    const std::span<const float> last = features.last(model_.feature_width);
    features_.assign(last.begin(), last.end());
    features_end_ = start + features.size() / model_.feature_width;
  }
  void follow(Sequence& target) override { target_ = &target; }
  bool prepare(std::span<const TokenId> tokens) override {
    return !features_.empty() && features_end_ == target_->end() &&
           features_end_.index + 1 == tokens.size();
  }

  bool begin_proposal(std::span<const TokenId> /*tokens*/, size_t /*depth*/) {
    step_features_ = features_;
    return true;
  }
  // Every draft is made at the position of the last token, and sees the keys before that. The first
  // comes from the target's hidden state, and each later one from the assistant's own.
  Span next_span(std::span<const TokenId> tokens, const std::vector<TokenId>& drafts) {
    if (!drafts.empty())
      runtime_.project(model_.to_features, hidden_.values.data(), step_features_.data());
    input_ = drafts.empty() ? tokens.back() : drafts.back();
    return {.sequence = target_,
            .start = {features_end_.index - 1},
            .tokens = {&input_, 1},
            .features = step_features_,
            .rotary_offset = 1,
            .media = media,
            .hidden = &hidden_};
  }
  std::span<const float> scores(std::span<const float> logits) {
    return model_.clusters ? score_tokens(*model_.clusters, logits) : logits;
  }
  static void end_proposal() {}

 private:
  // Scores the tokens of the likeliest clusters, and rules out the others.
  std::span<const float> score_tokens(const TokenClusters& clusters,
                                      std::span<const float> logits) {
    const size_t size = model_.vocabulary / clusters.count;
    const Table& table = model_.token_embedding;
    std::vector<float> row(model_.width);
    scores_.assign(model_.vocabulary, -kInfinity);
    for (const auto& [cluster, logit] :
         likeliest_tokens(logits.first(clusters.count), clusters.used)) {
      for (const size_t token :
           std::span(clusters.tokens).subspan(index_of(cluster) * size, size)) {
        read_table_row(table, token, row);
        float score = 0;
        for (size_t i = 0; i < row.size(); ++i) score += row[i] * hidden_.values[i];
        if (std::isfinite(score)) scores_[token] = score;
      }
    }
    return scores_;
  }

  const AssistantModel& model_;
  DraftRuntime& runtime_;
  Sequence* target_ = nullptr;
  std::vector<float> features_;  // the target's, of the row before `features_end_`
  Position features_end_;
  std::vector<float> step_features_;
  TokenId input_{};
  HiddenStates hidden_;
  std::vector<float> scores_;
};

}  // namespace

std::unique_ptr<Drafter> make_assistant_drafter(AssistantModel model, const Model& target) {
  const DrafterTraits traits = {.name = "assistant",
                                .taps = {target.blocks - 1},
                                .taps_logit_rows = true,
                                .marginal_cost = 1};
  return std::make_unique<LearnedDrafter<AssistantSession, AssistantModel>>(std::move(model),
                                                                            traits);
}

}  // namespace lockstep
