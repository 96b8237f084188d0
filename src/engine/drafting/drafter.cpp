#include "engine/drafting/drafter.h"

#include <limits>

namespace lockstep {
namespace {

// The further the chosen token's logit lies above all the others, the likelier the target agrees.
size_t confidence_grade(std::span<const float> logits, TokenId chosen) {
  constexpr float kLeads[kConfidenceGrades - 1] = {0, 0.25f, 0.5f, 1, 1.5f, 2.25f, 3, 4, 6};
  float best_other = -std::numeric_limits<float>::infinity();
  for (size_t i = 0; i < logits.size(); ++i) {
    if (logits[i] > best_other && i != index_of(chosen)) best_other = logits[i];
  }
  const float lead = logits[index_of(chosen)] - best_other;
  return kFirstConfidenceGrade + (std::ranges::upper_bound(kLeads, lead) - kLeads);
}

}  // namespace

bool DraftOrder::extend(std::span<const float> logits) {
  const std::optional<TokenId> token =
      client->guess(logits, {tokens.size() + proposal.tokens.size()});
  if (!token) return false;
  proposal.tokens.push_back(*token);
  if (wants_more) proposal.grades.push_back(confidence_grade(logits, *token));
  return proposal.tokens.size() < depth && (!wants_more || wants_more(proposal));
}

}  // namespace lockstep
