#include "engine/drafting/depth_policy.h"

#include <algorithm>

namespace lockstep {
namespace {

constexpr size_t kCostMemory = 24;  // in measurements
// Estimates are noisy, so drafts have to promise this much more than they cost.
constexpr double kMargin = 1.1;

}  // namespace

// The first measurement finds its memory cold, and is passed over. One that some other program has
// interrupted moves the line only so far. The slope comes from neighbours whose counts differ, so
// a drift in the machine's speed does not enter it, and it outlasts a long run at one count.
void CostLine::add(size_t count, double seconds) {
  if (is_known() && mean_seconds_ > 0) {
    seconds = std::min(seconds, 2 * this->seconds(count));
    const double step = static_cast<double>(count) - last_count_;
    const double retention = step != 0 ? 0.97 : 0.998;
    rise_ = rise_ * retention + step * (seconds - last_seconds_) / this->seconds(1);
    run_ = run_ * retention + step * step;
  }
  last_count_ = static_cast<double>(count);
  last_seconds_ = seconds;
  const double weight = 1.0 / static_cast<double>(std::clamp<size_t>(samples_++, 1, kCostMemory));
  mean_count_ += weight * (last_count_ - mean_count_);
  mean_seconds_ += weight * (seconds - mean_seconds_);
}

double CostLine::seconds(size_t count) const {
  if (count == 0 || !is_known()) return 0;
  const double share = std::clamp((rise_ + share_) / (run_ + 1), share_ / 4, 1.0);
  return mean_seconds_ * (1 + share * static_cast<double>(count - 1)) /
         (1 + share * (mean_count_ - 1));
}

double Acceptance::usual_chance(size_t grade) const {
  return of_all_[grade].rate(drafter_.expected_acceptance(grade), 16);
}

// A request whose drafts do worse than usual is not trusted with a grade that it has yet to try.
double Acceptance::chance(size_t grade) const {
  const double luck = std::min(1.0, (hits_.hits + 1) / (usual_hits_.hits + 1));
  return own_[grade].rate(luck * usual_chance(grade), 6);
}

void Acceptance::judge(const Proposal& proposal, std::span<const TokenId> real) {
  for (size_t i = 0; i < std::min(proposal.tokens.size(), real.size()); ++i) {
    const size_t grade = proposal.grade(i);
    const bool is_right = proposal.tokens[i] == real[i];
    usual_hits_.add(usual_chance(grade), 0.95);
    hits_.add(is_right, 0.95);
    own_[grade].add(is_right, 0.97);
    of_all_[grade].add(is_right, 0.995);
    if (!is_right) return;
  }
}

DepthChoice choose_depth(const StepPlan& plan, const CostLine& steps, const CostLine* drafting,
                         const Acceptance& acceptance, size_t first_grade, size_t most) {
  if (!steps.is_known()) return {};
  const double plain_seconds = steps.seconds(plan.rows) + plan.drafting_seconds;
  DepthChoice best = {0, 0, plan.tokens / plain_seconds};
  double chance = 1;
  double tokens = 0;
  for (size_t depth = 1; depth <= most; ++depth) {
    chance *= acceptance.chance(std::min(first_grade + depth - 1, kGrades - 1));
    tokens += chance;
    const double added_seconds = steps.seconds(plan.rows + depth) - steps.seconds(plan.rows) +
                                 (drafting != nullptr ? drafting->seconds(depth) : 0);
    const double rate = (plan.tokens + tokens) / (plain_seconds + added_seconds);
    const bool pays = tokens * plain_seconds > kMargin * added_seconds * plan.tokens;
    if (pays && rate > best.tokens_per_second) best = {depth, tokens, rate};
  }
  return best;
}

}  // namespace lockstep
