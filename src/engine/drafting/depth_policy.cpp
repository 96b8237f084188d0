#include "engine/drafting/depth_policy.h"

#include <algorithm>

namespace lockstep {
namespace {

// Estimates are noisy, so drafts have to promise this much more than they cost.
constexpr double kMargin = 1.1;

}  // namespace

double Acceptance::usual_chance(size_t grade) const {
  if (grade < kFirstConfidenceGrade)
    return of_all_[grade].rate(drafter_.expected_acceptance(grade), 16);
  const double confidence =
      static_cast<double>(grade - kFirstConfidenceGrade) / (kConfidenceGrades - 1);
  return of_all_[grade].rate(0.25 + 0.72 * confidence, 16);
}

// A request whose drafts have beaten the average, or fallen short of it, is expected to do the same
// at a grade that it has not tried yet.
double Acceptance::chance(size_t grade) const {
  const double usual = usual_chance(grade);
  const double hits = (hits_.hits + 1) / (usual_hits_.hits + 1);
  const double misses = (hits_.tries - hits_.hits + 1) / (hits_.tries - usual_hits_.hits + 1);
  return own_[grade].rate(hits < 1 ? hits * usual : 1 - misses * (1 - usual), 6);
}

void Acceptance::judge(const Proposal& proposal, std::span<const TokenId> real) {
  for (size_t i = 0; i < std::min(proposal.tokens.size(), real.size()); ++i) {
    const size_t grade = proposal.grade(i);
    const bool is_right = proposal.tokens[i] == real[i];
    usual_hits_.add(usual_chance(grade), 0.95);
    hits_.add(is_right, 0.95);
    own_[grade].add(is_right, 0.97);
    of_all_[grade].add(is_right, 0.995);
    // Before a model has drafted, only the depth of each draft is known.
    if (grade >= kFirstConfidenceGrade) {
      own_[proposal.counted_grade(i)].add(is_right, 0.97);
      of_all_[proposal.counted_grade(i)].add(is_right, 0.995);
    }
    if (!is_right) return;
  }
}

DepthChoice choose_depth(const StepPlan& plan, const CostCurve& steps, const CostCurve* drafting,
                         const Acceptance& acceptance, const Proposal& graded, size_t most) {
  if (!steps.is_known()) return {};
  const double plain_seconds = steps.seconds(plan.rows) + plan.drafting_seconds;
  DepthChoice best = {0, 0, plan.tokens / plain_seconds};
  double chance = 1;
  double tokens = 0;
  for (size_t depth = 1; depth <= most; ++depth) {
    chance *= acceptance.chance(graded.grade(depth - 1));
    tokens += chance;
    const double added_seconds =
        steps.seconds(plan.rows + depth) - steps.seconds(plan.rows) +
        (drafting != nullptr ? plan.drafting_share * drafting->seconds(depth) : 0);
    const double rate = (plan.tokens + tokens) / (plain_seconds + added_seconds);
    const bool pays = tokens * plain_seconds > kMargin * added_seconds * plan.tokens;
    if (pays && rate > best.tokens_per_second) best = {depth, tokens, rate};
  }
  return best;
}

bool is_worth_extending(const StepPlan& plan, const CostCurve& steps, const CostCurve& drafting,
                        const Acceptance& acceptance, const Proposal& so_far,
                        double tokens_per_second) {
  const size_t depth = so_far.tokens.size();
  double chance = 1;
  for (size_t i = 0; i <= depth; ++i) chance *= acceptance.chance(so_far.grade(i));
  const double added_seconds =
      steps.seconds(plan.rows + depth + 1) - steps.seconds(plan.rows + depth) +
      plan.drafting_share * (drafting.seconds(depth + 1) - drafting.seconds(depth));
  return chance > added_seconds * tokens_per_second;
}

}  // namespace lockstep
