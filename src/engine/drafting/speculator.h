// Decides, for each request and step, which drafter to ask and for how many tokens.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/drafting/depth_policy.h"
#include "state/span.h"

namespace lockstep {

class Speculation;

// One request's wish for drafts in a step.
struct DraftWish {
  Speculation& speculation;
  DraftClient& client;
  Sequence& target;                 // the request's state
  std::span<const TokenId> tokens;  // its prompt and its output so far
  size_t most;
  std::vector<TokenId> drafts;  // the result
};

// What all of an engine's requests share.
class Speculator {
 public:
  // Only the last of the drafters may have weights. With a `depth` there is only one, which always
  // gets it.
  Speculator(std::vector<std::unique_ptr<Drafter>> drafters, std::optional<size_t> depth);

  // These three never change, so any thread may call them.
  [[nodiscard]] bool has_drafters() const { return !sources_.empty(); }
  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] size_t weight_bytes() const;
  [[nodiscard]] size_t table_bytes() const;

  void load(const DraftSetting& setting);

  // Fills in the drafts of one step's wishes, which may have `room` in all.
  void draft(std::span<const Span> step, std::span<DraftWish> wishes, size_t room);
  void time_step(std::span<const Span> step, double seconds);

 private:
  friend class Speculation;

  struct Source {
    std::unique_ptr<Drafter> drafter;
    DrafterTraits traits;
    std::optional<CostCurve> cost;
    Acceptance::Tallies tallies{};
  };

  static void propose(Source& source, std::span<DraftOrder> orders);
  static void hand_back(std::span<DraftOrder> orders, std::span<DraftWish> wishes);
  void draft_at_fixed_depth(std::span<DraftWish> wishes, size_t room);
  std::vector<DraftOrder> plan_orders(StepPlan plan, std::span<DraftWish> wishes, size_t room);
  void choose_drafts(StepPlan plan, std::span<DraftWish> wishes, size_t room);

  std::vector<Source> sources_;
  std::optional<size_t> depth_;
  CostCurve steps_;
  double spare_seconds_ = 0;  // for finding out whether a drafter that has not paid now would
};

// One request's part. `tokens` are always its prompt and its output so far.
class Speculation {
 public:
  Speculation(Speculator& speculator, const std::string& salt, size_t prompt_tokens,
              const PromptMedia* media = nullptr);

  // What the request's spans must ask of the target; null if no drafter reads hidden states.
  HiddenStates* wanted_hidden() { return hidden_.blocks.empty() ? nullptr : &hidden_; }
  // After a step, which has kept the first `rows` of the request's span.
  void observe(std::span<const TokenId> tokens, const Span& span, size_t rows);
  void finish(std::span<const TokenId> tokens);

 private:
  friend class Speculator;

  struct Track {
    Speculator::Source& source;
    std::unique_ptr<DraftSession> session;
    Acceptance acceptance;
    Proposal proposal;  // the last, until it has been judged
    size_t position = 0;
  };

  std::vector<Track> tracks_;
  HiddenStates hidden_;
};

}  // namespace lockstep
