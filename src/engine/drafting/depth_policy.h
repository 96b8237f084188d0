// How many tokens are worth drafting, from what drafts have cost and how often they were right. It
// has no clock of its own.
#pragma once

#include <array>
#include <span>

#include "engine/drafting/drafter.h"

namespace lockstep {

// A line through recent measurements of seconds by count. It bends at kFewTokens, where a step
// stops waiting for memory.
class CostLine {
 public:
  // Until counts have varied, each one after the first is taken to add `share` of the first's time.
  explicit CostLine(double share) : usual_share_(share), shares_{share, share} {}

  void add(size_t count, double seconds);
  [[nodiscard]] bool is_known() const { return samples_ > 1; }
  // 0 for a count of 0, or until it is known.
  [[nodiscard]] double seconds(size_t count) const;

 private:
  using Counts = std::array<double, 2>;  // before the bend, and after it

  static Counts split(size_t count);
  void fit_shares();

  double usual_share_;
  Counts shares_;
  size_t samples_ = 0;
  Counts mean_counts_{};
  double mean_seconds_ = 0;
  Counts last_counts_{};
  double last_seconds_ = 0;
  // Sums of products, of the changes from one measurement to the next.
  Counts rises_{};
  std::array<Counts, 2> runs_{};
};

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
  using Tallies = std::array<Tally, kGrades>;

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
};

struct DepthChoice {
  size_t depth = 0;
  double tokens = 0;             // that it is expected to add
  double tokens_per_second = 0;  // of the whole step
};

// The depth, up to `most`, that gives the step the most tokens a second. `drafting` is null for a
// drafter that costs nothing.
DepthChoice choose_depth(const StepPlan& plan, const CostLine& steps, const CostLine* drafting,
                         const Acceptance& acceptance, size_t first_grade, size_t most);

}  // namespace lockstep
