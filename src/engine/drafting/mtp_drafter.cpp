// Drafts with a checkpoint's multi-token prediction head.
#include "engine/drafting/feature_session.h"
#include "engine/drafting/learned_drafter.h"

namespace lockstep {
namespace {

class MtpSession final : public FeatureSession {
 public:
  MtpSession(const Model& /*head*/, DraftRuntime& runtime, std::string salt, size_t prompt_tokens)
      : FeatureSession(runtime, std::move(salt), prompt_tokens, 1) {}

  bool begin_proposal(std::span<const TokenId> /*tokens*/, size_t depth) {
    if (!runtime_.reserve(sequence_, sequence_.end().index + depth)) return false;
    before_drafts_ = sequence_.snapshot();
    hidden_.values = waiting_;
    return true;
  }
  // The first draft comes from the target's hidden state, and each later one from the head's own.
  Span next_span(std::span<const TokenId> tokens, const std::vector<TokenId>& drafts) {
    input_ = drafts.empty() ? tokens.back() : drafts.back();
    features_ = std::move(hidden_.values);
    Span span = span_of({&input_, 1}, features_);
    span.hidden = &hidden_;
    return span;
  }
  static std::span<const float> scores(std::span<const float> logits) { return logits; }
  void end_proposal() { sequence_.rewind(std::exchange(before_drafts_, {})); }

 private:
  Snapshot before_drafts_;
  HiddenStates hidden_ = {{0}};
  std::vector<float> features_;
  TokenId input_{};
};

}  // namespace

std::unique_ptr<Drafter> make_mtp_drafter(Model head, const Model& target) {
  const DrafterTraits traits = {.name = "mtp", .taps = {target.blocks - 1}, .marginal_cost = 1};
  return std::make_unique<LearnedDrafter<MtpSession>>(std::move(head), traits);
}

}  // namespace lockstep
