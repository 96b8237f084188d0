// Drafting for several requests at once, with a model that gives one token in each step. A step
// reads all of the drafter's weights, so the requests share their steps.
#pragma once

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "engine/drafting/draft_runtime.h"

namespace lockstep {

// A Session has:
//
//   bool begin_proposal(tokens, depth)           whether it can go on
//   Span next_span(tokens, drafts so far)        whose last row gives the next draft
//   span<const float> scores(logits)             what that draft is sampled from
//   void end_proposal()                          which undoes the drafts' state
template <class Session>
void propose_stepwise(DraftRuntime& runtime, std::span<DraftOrder> orders) {
  const auto session_of = [](DraftOrder* order) { return static_cast<Session*>(order->session); };
  std::vector<DraftOrder*> begun;
  std::map<DraftOrder*, std::vector<size_t>> own_lists;
  std::set<size_t> listed;
  for (DraftOrder& order : orders) {
    if (!session_of(&order)->begin_proposal(order.tokens, order.depth)) continue;
    begun.push_back(&order);
    const std::vector<size_t>& own = own_lists[&order] = runtime.shortlist_for(order.tokens);
    listed.insert(own.begin(), own.end());
  }
  const std::vector<size_t> shortlist(listed.begin(), listed.end());
  std::vector<float> own_logits;

  std::vector<Span> spans;
  for (std::vector<DraftOrder*> open = begun; !open.empty();) {
    spans.clear();
    for (DraftOrder* order : open) {
      spans.push_back(session_of(order)->next_span(order->tokens, order->proposal.tokens));
      spans.back().logit_rows = 1;
      spans.back().shortlist = shortlist;
    }
    std::vector<DraftOrder*> still_open;
    runtime.forward(spans, [&](size_t span, std::span<const float> logits) {
      // One request's drafts must not tell which tokens another has used.
      if (const std::vector<size_t>& own = own_lists[open[span]]; own.size() < shortlist.size()) {
        own_logits.assign(logits.size(), -std::numeric_limits<float>::infinity());
        for (const size_t panel : own) {
          const size_t first = std::min(panel * kPanelRows, logits.size());
          std::copy_n(logits.data() + first, std::min(kPanelRows, logits.size() - first),
                      own_logits.data() + first);
        }
        logits = own_logits;
      }
      if (open[span]->extend(session_of(open[span])->scores(logits)))
        still_open.push_back(open[span]);
    });
    open = std::move(still_open);
  }
  for (DraftOrder* order : begun) session_of(order)->end_proposal();
}

// A drafter with a model of its own, which each request's `Session` runs in one shared runtime. A
// session that makes its whole proposal in one pass has propose(order) instead of the above.
template <class Session, class OwnModel = Model>
class LearnedDrafter final : public Drafter {
 public:
  LearnedDrafter(OwnModel model, DrafterTraits traits)
      : model_(std::move(model)), traits_(std::move(traits)) {
    traits_.weight_bytes = model_.weights->resident_bytes();
    traits_.table_bytes = model_.weights->table_bytes();
  }

  [[nodiscard]] DrafterTraits traits() const override { return traits_; }
  void load(const DraftSetting& setting) override {
    runtime_.emplace(model_, setting, Session::kStepRows);
  }
  std::unique_ptr<DraftSession> begin(std::string salt, size_t prompt_tokens) override {
    return std::make_unique<Session>(model_, *runtime_, std::move(salt), prompt_tokens);
  }
  void propose(std::span<DraftOrder> orders) override {
    if constexpr (requires { &Session::propose; }) {
      for (DraftOrder& order : orders) static_cast<Session*>(order.session)->propose(order);
    } else {
      propose_stepwise<Session>(*runtime_, orders);
    }
  }

 private:
  OwnModel model_;
  DrafterTraits traits_;
  std::optional<DraftRuntime> runtime_;
};

}  // namespace lockstep
