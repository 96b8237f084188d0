// Drafts with a smaller model of the same vocabulary.
#include "engine/drafting/learned_drafter.h"

namespace lockstep {
namespace {

// It computes nothing until it is first asked, so it delays no request's first token.
class ModelSession final : public DraftSession {
 public:
  static constexpr size_t kStepRows = 512;

  ModelSession(const Model& /*model*/, DraftRuntime& runtime, std::string salt,
               size_t /*prompt_tokens*/)
      : runtime_(runtime), salt_(std::move(salt)), sequence_(runtime.new_sequence()) {}

  // The few tokens that one step has accepted are left to run together with the first draft.
  bool prepare(std::span<const TokenId> tokens) override {
    const std::span<const TokenId> known = tokens.first(tokens.size() - 1);
    const auto backlog = [&] { return known.size() - sequence_.end().index; };
    if (sequence_.end().index > known.size()) return false;
    if (backlog() <= kMaxDraftDepth) return true;
    runtime_.resume(sequence_, {salt_, known});
    if (!runtime_.reserve(sequence_, tokens.size())) return false;
    if (backlog() == 0) return true;
    const Span span = {
        .sequence = &sequence_,
        .start = sequence_.end(),
        .tokens = known.subspan(sequence_.end().index, std::min(backlog(), kStepRows)),
        .media = media};
    runtime_.runner().forward({&span, 1}, [](const LogitsRow&) {});
    runtime_.publish(sequence_, {salt_, tokens});
    return backlog() <= kMaxDraftDepth;
  }

  bool begin_proposal(std::span<const TokenId> tokens, size_t depth) {
    return runtime_.reserve(sequence_, tokens.size() + depth - 1);
  }
  Span next_span(std::span<const TokenId> tokens, const std::vector<TokenId>& drafts) {
    if (drafts.size() == 1) before_drafts_ = sequence_.snapshot();
    if (!drafts.empty()) input_ = drafts.back();
    return {.sequence = &sequence_,
            .start = sequence_.end(),
            .tokens = drafts.empty() ? tokens.subspan(sequence_.end().index)
                                     : std::span<const TokenId>(&input_, 1),
            .media = media};
  }
  static std::span<const float> scores(std::span<const float> logits) { return logits; }
  void end_proposal() {
    if (before_drafts_) sequence_.rewind(*std::exchange(before_drafts_, std::nullopt));
  }

  void finish(std::span<const TokenId> tokens) override {
    runtime_.publish(sequence_, {salt_, tokens});
  }

 private:
  DraftRuntime& runtime_;
  std::string salt_;
  Sequence sequence_;
  std::optional<Snapshot> before_drafts_;
  TokenId input_{};
};

}  // namespace

std::unique_ptr<Drafter> make_model_drafter(Model model) {
  const DrafterTraits traits = {.name = "model", .marginal_cost = 1};
  return std::make_unique<LearnedDrafter<ModelSession>>(std::move(model), traits);
}

}  // namespace lockstep
