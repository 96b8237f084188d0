// How deep the policy drafts, against made-up costs; and what the n-gram drafter finds.
#include "engine/drafting/depth_policy.h"

#include <gtest/gtest.h>

#include <cmath>

#include "base/random.h"

namespace lockstep {
namespace {

// A step takes 1, and `row_cost` more for each further row. Each draft takes `draft_cost`.
class MadeUpEngine {
 public:
  MadeUpEngine(double row_cost, double draft_cost) : row_cost_(row_cost), draft_cost_(draft_cost) {}

  // Decodes 600 tokens beside `others`, and returns the speed against plain decoding.
  double speed_up(double acceptance, size_t others = 0) {
    Acceptance experience(*drafter_, tallies_);
    double seconds = 0;
    double tokens = 0;
    for (size_t own = 0; own < 600;) {
      const StepPlan plan = {others + 1, static_cast<double>(others + 1)};
      last_depth = choose_depth(plan, steps_, &drafting_, experience, {.first_grade = 3}, 15).depth;
      Proposal proposal = {.first_grade = 3};
      for (size_t i = 0; i < last_depth; ++i)
        proposal.tokens.push_back(
            token_at(static_cast<double>(random_.below(100)) >= 100 * acceptance));
      experience.judge(proposal, std::vector(last_depth, token_at(0)));
      const auto wrong = std::find(proposal.tokens.begin(), proposal.tokens.end(), token_at(1));
      const size_t made = 1 + (wrong - proposal.tokens.begin());
      const double step = step_seconds(plan.rows + last_depth);
      const double drafts = draft_cost_ * static_cast<double>(last_depth);
      steps_.add(plan.rows + last_depth, step * (1 + 0.1 * random_.signed_unit()));
      if (last_depth > 0) drafting_.add(last_depth, drafts);
      seconds += step + drafts;
      own += made;
      tokens += static_cast<double>(made + others);
    }
    return tokens / seconds * step_seconds(others + 1) / static_cast<double>(others + 1);
  }

  size_t last_depth = 0;
  size_t free_rows = 1;

 private:
  [[nodiscard]] double step_seconds(size_t rows) const {
    return 1 + row_cost_ * static_cast<double>(rows - std::min(rows, free_rows));
  }

  double row_cost_;
  double draft_cost_;
  std::unique_ptr<Drafter> drafter_ = make_ngram_drafter();
  Acceptance::Tallies tallies_{};
  CostCurve steps_{0.2};
  CostCurve drafting_{1};
  Random random_{1};
};

TEST(DepthPolicy, ComesCloseToTheBestFixedDepth) {
  EXPECT_GT(MadeUpEngine(0.15, 0.08).speed_up(0.7), 0.93 * (1 + 0.7 + 0.49) / (1 + 2 * 0.23));
  EXPECT_GT(MadeUpEngine(0.15, 0).speed_up(1), 0.9 * 16 / (1 + 15 * 0.15));
}

TEST(DepthPolicy, StopsWhereRowsBeginToCost) {
  MadeUpEngine engine(0.4, 0);
  engine.free_rows = 4;
  EXPECT_GT(engine.speed_up(0.85), 0.9 * (1 + 0.85 + 0.72 + 0.61));
}

TEST(DepthPolicy, FindsTheBendWhereverItIs) {
  for (const size_t bend : {2, 6, 8, 12}) {
    MadeUpEngine engine(0.6, 0);
    engine.free_rows = bend;
    engine.speed_up(0.9);
    EXPECT_GT(engine.speed_up(0.9), 0.85 * (1 - std::pow(0.9, bend)) / 0.1) << bend;
  }
}

TEST(DepthPolicy, AConfidentDrafterGoesOnWhereADoubtfulOneStops) {
  CostCurve steps(0.05);
  CostCurve drafting(1);
  for (size_t i = 0; i < 2; ++i) {
    steps.add(1, 1);
    drafting.add(1, 0.1);
  }
  Acceptance::Tallies tallies{};
  const std::unique_ptr<Drafter> drafter = make_ngram_drafter();
  const auto goes_on = [&](size_t grade) {
    const Proposal so_far = {{token_at(0), token_at(0)}, 0, {grade, grade}};
    return is_worth_extending({1, 1}, steps, drafting, {*drafter, tallies}, so_far, 2);
  };
  EXPECT_TRUE(goes_on(kAllGrades - 1));
  EXPECT_FALSE(goes_on(kFirstConfidenceGrade + 3));
}

TEST(DepthPolicy, FallsToZeroWhenDraftsAreWrongEvenAfterAGoodRequest) {
  MadeUpEngine engine(0.2, 0.1);
  engine.speed_up(1);
  EXPECT_GT(engine.speed_up(0), 0.97);
  EXPECT_EQ(engine.last_depth, 0);
}

TEST(DepthPolicy, FallsToZeroWhenDraftsCostTooMuch) {
  EXPECT_GT(MadeUpEngine(0.2, 2).speed_up(0.9), 0.97);
  EXPECT_GT(MadeUpEngine(1, 0).speed_up(0.7), 0.97);
}

TEST(DepthPolicy, FallsAsTheBatchFills) {
  MadeUpEngine engine(0.15, 0.05);
  engine.speed_up(0.7);
  EXPECT_GE(engine.last_depth, 2);
  EXPECT_GT(engine.speed_up(0.7, 31), 0.99);
  EXPECT_EQ(engine.last_depth, 0);
}

class PlainClient final : public DraftClient {
  std::optional<TokenId> guess(std::span<const float> /*logits*/, Position /*position*/) override {
    return std::nullopt;
  }
};

TEST(NgramDrafter, CopiesFromTheLongestMatchAndKeepsItsPlaceAmongEqualOnes) {
  const std::unique_ptr<Drafter> drafter = make_ngram_drafter();
  const std::unique_ptr<DraftSession> session = drafter->begin("", 0);
  const auto propose = [&](std::string_view text) {
    std::vector<TokenId> tokens;
    for (const char c : text) tokens.push_back(token_at(c));
    PlainClient client;
    DraftOrder order = {session.get(), &client, tokens, 4};
    drafter->propose({&order, 1});
    std::string drafts;
    for (const TokenId token : order.proposal.tokens) drafts += static_cast<char>(token);
    return drafts;
  };
  EXPECT_EQ(propose("a"), "");
  EXPECT_EQ(propose("x=1;abc y=2;z=3|"), "");
  EXPECT_EQ(propose("x=1;abc y=2;z=3|abc"), " y=2");
  EXPECT_EQ(propose("x=1;abc y=2;z=3|abc Y="), "2;z=");
  EXPECT_EQ(propose("x=1;abc y=2;z=3|abc Y=2;x="), "1;ab");
  EXPECT_EQ(propose("x=1;abc y=2;z=3|abc Y=2;x=pqpq"), "pqpq");
}

}  // namespace
}  // namespace lockstep
