#include "engine/drafting/speculator.h"

#include <algorithm>

#include "base/stopwatch.h"

namespace lockstep {
namespace {

constexpr double kUsualRowCost = 0.2;  // of a step with one row
constexpr size_t kDeepestChoice = 15;
constexpr double kProbingShare = 0.005;  // of decoding's time

// Prefill rows count as tokens too, so a step that has them gets fewer drafts, like a full batch.
StepPlan plan_for(std::span<const Span> step) {
  size_t rows = 0;
  for (const Span& span : step) rows += span.tokens.size();
  return {rows, static_cast<double>(rows)};
}

}  // namespace

Speculator::Speculator(std::vector<std::unique_ptr<Drafter>> drafters, std::optional<size_t> depth)
    : depth_(depth), steps_(kUsualRowCost) {
  for (std::unique_ptr<Drafter>& drafter : drafters) {
    const DrafterTraits traits = drafter->traits();
    Source& source = sources_.emplace_back(Source{std::move(drafter), traits});
    if (traits.marginal_cost) source.cost.emplace(*traits.marginal_cost);
  }
}

std::vector<std::string> Speculator::names() const {
  std::vector<std::string> names;
  names.reserve(sources_.size());
  for (const Source& source : sources_) names.push_back(source.traits.name);
  return names;
}

size_t Speculator::table_bytes() const {
  size_t bytes = 0;
  for (const Source& source : sources_) bytes += source.traits.table_bytes;
  return bytes;
}

size_t Speculator::weight_bytes() const {
  size_t bytes = 0;
  for (const Source& source : sources_) bytes += source.traits.weight_bytes;
  return bytes;
}

void Speculator::load(const DraftSetting& setting) {
  for (Source& source : sources_) source.drafter->load(setting);
}

// A prompt's rows skip the head, so they say little of what a draft costs.
void Speculator::time_step(std::span<const Span> step, double seconds) {
  const auto is_decoding = [](const Span& span) { return span.logit_rows == span.tokens.size(); };
  if (!std::all_of(step.begin(), step.end(), is_decoding)) return;
  steps_.add(plan_for(step).rows, seconds);
  spare_seconds_ = std::min(spare_seconds_ + kProbingShare * seconds, seconds / 4);
}

void Speculator::propose(Source& source, std::span<DraftOrder> orders) {
  if (orders.empty()) return;
  const Stopwatch stopwatch;
  source.drafter->propose(orders);
  size_t depth = 0;
  for (const DraftOrder& order : orders) depth = std::max(depth, order.proposal.tokens.size());
  if (source.cost && depth > 0) source.cost->add(depth, stopwatch.seconds());
  for (DraftOrder& order : orders)
    order.client->review({order.tokens.size()}, order.proposal.tokens);
}

// The orders are in the wishes' order.
void Speculator::hand_back(std::span<DraftOrder> orders, std::span<DraftWish> wishes) {
  for (DraftWish& wish : wishes) {
    Speculation::Track& track = wish.speculation.tracks_.back();
    if (orders.empty() || orders[0].session != track.session.get()) continue;
    track.proposal = std::move(orders[0].proposal);
    orders = orders.subspan(1);
  }
}

void Speculator::draft_at_fixed_depth(std::span<DraftWish> wishes, size_t room) {
  Source& source = sources_.back();
  std::vector<DraftOrder> orders;
  for (DraftWish& wish : wishes) {
    Speculation::Track& track = wish.speculation.tracks_.back();
    track.proposal = {};
    wish.most = std::min({wish.most, *depth_, room});
    const size_t depth = std::min(wish.most, source.traits.max_depth);
    if (depth > 0 && track.session->prepare(wish.tokens)) {
      orders.push_back({track.session.get(), &wish.client, wish.tokens, depth});
      if (source.cost) room -= depth;
    } else if (wish.most > 0) {
      wish.client.review({wish.tokens.size()}, track.proposal.tokens);
    }
  }
  propose(source, orders);
  hand_back(orders, wishes);
  for (DraftWish& wish : wishes) {
    wish.drafts = wish.speculation.tracks_.back().proposal.tokens;
    wish.drafts.resize(std::min(wish.most, wish.drafts.size()));
  }
}

// A drafter that costs nothing is always asked. One with weights gets an order only where it
// promises more than that, or now and then to see whether it has begun to.
std::vector<DraftOrder> Speculator::plan_orders(StepPlan plan, std::span<DraftWish> wishes,
                                                size_t room) {
  std::vector<DraftOrder> orders;
  for (DraftWish& wish : wishes) {
    DepthChoice best;
    for (Speculation::Track& track : wish.speculation.tracks_) {
      track.acceptance.judge(std::exchange(track.proposal, {}),
                             wish.tokens.subspan(track.position));
      track.position = wish.tokens.size();
      const size_t limit =
          std::min({wish.most, room, kDeepestChoice, track.source.traits.max_depth});
      if (limit == 0) continue;
      DraftOrder order = {track.session.get(), &wish.client, wish.tokens, limit};
      if (!track.source.cost) {
        propose(track.source, {&order, 1});
        track.proposal = std::move(order.proposal);
        best = choose_depth(plan, steps_, nullptr, track.acceptance, track.proposal,
                            std::min(limit, track.proposal.tokens.size()));
        continue;
      }

      const CostCurve& cost = *track.source.cost;
      const DepthChoice choice =
          choose_depth(plan, steps_, &cost, track.acceptance, {}, cost.is_known() ? limit : 1);
      const bool is_best = choice.depth > 0 && choice.tokens_per_second > best.tokens_per_second;
      if (!is_best && (best.depth > 0 || spare_seconds_ <= 0)) continue;
      // Catching up on skipped tokens is not timed, because a drafter that is always used skips
      // none.
      const Stopwatch stopwatch;
      const bool is_ready = track.session->prepare(wish.tokens);
      if (!is_best) spare_seconds_ -= stopwatch.seconds() + cost.seconds(1);
      if (!is_ready) continue;
      // The drafter's confidence decides how deep it goes, and not the average that chose it.
      if (!is_best || !cost.is_known()) order.depth = 1;
      order.wants_more = [this, plan, &cost, &track, choice](const Proposal& so_far) {
        return is_worth_extending(plan, steps_, cost, track.acceptance, so_far,
                                  choice.tokens_per_second);
      };
      orders.push_back(std::move(order));
      if (!is_best) continue;
      best = choice;
      plan.drafting_seconds += plan.drafting_share * cost.seconds(choice.depth);
    }
    plan.rows += best.depth;
    plan.tokens += best.tokens;
    room -= best.depth;
  }
  return orders;
}

// By now every proposal has been paid for, so only the cost of verifying it counts.
void Speculator::choose_drafts(StepPlan plan, std::span<DraftWish> wishes, size_t room) {
  for (DraftWish& wish : wishes) {
    DepthChoice best;
    for (const Speculation::Track& track : wish.speculation.tracks_) {
      const std::vector<TokenId>& tokens = track.proposal.tokens;
      const DepthChoice choice =
          choose_depth(plan, steps_, nullptr, track.acceptance, track.proposal,
                       std::min({wish.most, room, tokens.size()}));
      if (choice.depth == 0 || choice.tokens_per_second <= best.tokens_per_second) continue;
      best = choice;
      wish.drafts.assign(tokens.begin(), tokens.begin() + choice.depth);
    }
    plan.rows += best.depth;
    plan.tokens += best.tokens;
    room -= best.depth;
  }
}

void Speculator::draft(std::span<const Span> step, std::span<DraftWish> wishes, size_t room) {
  if (wishes.empty()) return;
  for (DraftWish& wish : wishes) {
    for (Speculation::Track& track : wish.speculation.tracks_) track.session->follow(wish.target);
  }
  if (depth_) return draft_at_fixed_depth(wishes, room);
  StepPlan plan = plan_for(step);
  plan.drafting_share = 1 / static_cast<double>(wishes.size());
  std::vector<DraftOrder> orders = plan_orders(plan, wishes, room);
  const Stopwatch stopwatch;
  propose(sources_.back(), orders);
  plan.drafting_seconds = stopwatch.seconds();
  hand_back(orders, wishes);
  choose_drafts(plan, wishes, room);
}

Speculation::Speculation(Speculator& speculator, const std::string& salt, size_t prompt_tokens,
                         const PromptMedia* media) {
  for (Speculator::Source& source : speculator.sources_) {
    tracks_.push_back({source, source.drafter->begin(salt, prompt_tokens),
                       Acceptance(*source.drafter, source.tallies)});
    tracks_.back().session->media = media;
    if (source.traits.taps.empty()) continue;
    hidden_.blocks = source.traits.taps;
    hidden_.of_logit_rows = source.traits.taps_logit_rows;
  }
}

void Speculation::observe(std::span<const TokenId> tokens, const Span& span, size_t rows) {
  const size_t given = hidden_.of_logit_rows ? span.logit_rows : span.tokens.size();
  const size_t skipped = span.tokens.size() - given;
  if (given > 0) hidden_.values.resize(hidden_.values.size() / given * (rows - skipped));
  for (Track& track : tracks_) {
    if (!track.source.traits.taps.empty())
      track.session->observe(tokens, span.start + skipped, hidden_.values);
  }
  hidden_.values = std::vector<float>();  // a prompt's chunk takes megabytes
}

void Speculation::finish(std::span<const TokenId> tokens) {
  for (Track& track : tracks_) track.session->finish(tokens);
}

}  // namespace lockstep
