// How many tokens are worth drafting, from what drafts have cost and how often they were right. It
// has no clock of its own.
#pragma once

#include <array>
#include <span>

#include "engine/drafting/cost_curve.h"
#include "engine/drafting/drafter.h"

namespace lockstep {

// Recent outcomes, which fade as new ones come.
struct Tally {
  double tries = 0;
  double hits = 0;

  void add(double outcome, double retention) {
    tries = tries * retention + 1;
    hits = hits * retention + outcome;
  }
  // `prior` counts as `weight` tries.
  [[nodiscard]] double rate(double prior, double weight) const {
    return (hits + prior * weight) / (tries + weight);
  }
};

// One request's experience of a drafter, which starts from that of all requests.
class Acceptance {
 public:
  using Tallies = std::array<Tally, kAllGrades>;

  Acceptance(const Drafter& drafter, Tallies& of_all) : drafter_(drafter), of_all_(of_all) {}

  // Judges a proposal by the tokens that really came, whether or not it was verified.
  void judge(const Proposal& proposal, std::span<const TokenId> real);
  [[nodiscard]] double chance(size_t grade) const;

 private:
  [[nodiscard]] double usual_chance(size_t grade) const;

  const Drafter& drafter_;
  Tallies& of_all_;
  Tallies own_{};
  Tally hits_;  // over all grades, and what the usual chances would have given
  Tally usual_hits_;
};

// A step as it stands, with the drafts that its earlier requests have been given.
struct StepPlan {
  size_t rows = 0;
  double tokens = 0;  // expected
  double drafting_seconds = 0;
  double drafting_share = 1;  // each request's, of the steps that a drafter takes for all of them
};

struct DepthChoice {
  size_t depth = 0;
  double tokens = 0;             // that it is expected to add
  double tokens_per_second = 0;  // of the whole step
};

// The depth, up to `most`, that gives the step the most tokens a second, for drafts with the grades
// of `graded`. `drafting` is null for drafts that cost nothing, or have been paid for.
DepthChoice choose_depth(const StepPlan& plan, const CostCurve& steps, const CostCurve* drafting,
                         const Acceptance& acceptance, const Proposal& graded, size_t most);

// Whether one more draft after `so_far` is expected to beat the step's `tokens_per_second`.
bool is_worth_extending(const StepPlan& plan, const CostCurve& steps, const CostCurve& drafting,
                        const Acceptance& acceptance, const Proposal& so_far,
                        double tokens_per_second);

}  // namespace lockstep
