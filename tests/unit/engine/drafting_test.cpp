// Drafts change how many steps a request takes, and nothing else.
#include "support/errors.h"
#include "unit/engine/outcome.h"

namespace lockstep {
namespace {

using Drafting = FamilyTest;
LOCKSTEP_FOR_EVERY_FAMILY(Drafting);

// The nth proposal is right for `right[n]` tokens, round and round. It is empty where that is -1.
Request scripted(Request request, const std::vector<TokenId>& output, std::vector<int> right) {
  request.on_draft = [known = joined(request.prompt, output), right = std::move(right),
                      round = size_t{0}](Position position, std::vector<TokenId>& drafts) mutable {
    const int count = right[round++ % right.size()];
    drafts.assign(known.begin() + static_cast<ptrdiff_t>(position.index), known.end());
    if (count < 0) drafts.clear();
    for (size_t i = count; i < drafts.size(); ++i)
      drafts[i] = token_at((index_of(drafts[i]) + 1) % kTinyVocabulary);
  };
  return request;
}

std::vector<TokenId> output_of(Engine& engine, Request request) {
  request.allows_drafts = false;
  request.cache_salt = "apart";
  return engine.submit(std::move(request)).wait().tokens;
}

TEST_P(Drafting, TwoSequencesRejectAtDifferentDepthsInOneStep) {
  Engine engine = make_engine({.draft = "ngram", .draft_depth = 6});
  const Request first = request_for(random_tokens(29, 1), 70);
  const Request second = request_for(random_tokens(3, 2), 70);
  const std::vector<Outcome> outcomes = run_together(
      engine, {scripted(first, output_of(engine, first), {0, 1, 2, -1, -1, 3, 4, 5, 6, -1}),
               scripted(second, output_of(engine, second), {6, 0, 5, 1, -1, 2})});
  EXPECT_TRUE(equals_cold(outcomes[0], first));
  EXPECT_TRUE(equals_cold(outcomes[1], second));
  for (const Outcome& outcome : outcomes) {
    EXPECT_GT(outcome.result.accepted_tokens, 40);
    EXPECT_GT(outcome.result.drafted_tokens, outcome.result.accepted_tokens + 30);
  }
  EXPECT_EQ(engine.stats().leaked_pages, 0);
}

TEST_P(Drafting, OneSeedGivesOneAnswerWithAGoodDrafterABadOneOrNone) {
  Engine engine = make_engine({.draft = "ngram", .draft_depth = 4});
  Request request = request_for(random_tokens(12, 3), 41);  // a prompt of one step
  request.sampling = {.temperature = 1, .top_k = 20, .top_p = 0.95f, .seed = 5};
  const std::vector<TokenId> output = output_of(engine, request);
  for (const auto& [right, steps] : {std::pair(4, 9), {0, 41}, {-1, 41}}) {
    const size_t before = engine.stats().steps;
    const Outcome outcome = run(engine, scripted(request, output, {right}));
    EXPECT_TRUE(equals_cold(outcome, request));
    EXPECT_EQ(engine.stats().steps - before, steps);
    EXPECT_EQ(outcome.result.accepted_tokens, 41 - steps);
  }
}

// A model that drafts for itself is always right, if it has the request's noise and its own state
// has been rewound and resumed correctly.
TEST_P(Drafting, AModelsDraftsForItselfAreAllAcceptedColdAndAfterAHit) {
  Engine engine = make_engine({.draft = tiny.checkpoint.path.string(), .draft_depth = 5});
  std::vector<TokenId> prompt = random_tokens(70, 4);
  for (size_t turn = 0; turn < 3; ++turn) {
    const Request request = {
        .prompt = prompt, .sampling = {.temperature = 2, .seed = 1}, .stop = {.max_tokens = 43}};
    const Outcome outcome = run(engine, request);
    EXPECT_TRUE(equals_cold(outcome, request));
    EXPECT_EQ(outcome.result.drafted_tokens, 35);
    EXPECT_EQ(outcome.result.accepted_tokens, 35);
    EXPECT_EQ(outcome.result.cached_tokens > 0, turn > 0);
    prompt = joined(joined(prompt, outcome.result.tokens), random_tokens(9, turn));
  }
}

// The output's snapshots fall in the middle of verified spans, while a neighbour's prompt runs.
TEST_P(Drafting, WhatItLeavesInTheCacheIsFiledUnderTheRightPosition) {
  Engine engine = make_engine({.chunk_tokens = 13, .draft = "ngram", .draft_depth = 5});
  const Request request = request_for(random_tokens(231, 5), 40);
  const std::vector<TokenId> output = output_of(engine, request);
  const std::vector<Outcome> outcomes = run_together(
      engine, {scripted(request, output, {5, 3, 4}), request_for(random_tokens(400, 6))});
  EXPECT_GT(outcomes[0].result.accepted_tokens, 20);
  const std::vector<TokenId> whole = joined(request.prompt, output);
  EXPECT_EQ(cached_in(engine, request_for(joined(whole, random_tokens(3, 7)))), whole.size() - 1);
  EXPECT_GE(cached_in(engine, request_for(branched(whole, 265, 4))), 256);
}

TEST_P(Drafting, ASmallCachePreemptsAndEndsAnAnswerWhereItWouldWithoutDrafts) {
  const size_t bytes =
      5 * (layout.page_bytes + layout.window_page_bytes) + 2 * layout.recurrent_bytes;
  Engine plain = make_engine({.cache_bytes = bytes, .draft = "none"});
  Engine engine =
      make_engine({.cache_bytes = bytes, .draft = tiny.checkpoint.path.string(), .draft_depth = 7});
  const std::vector<Request> requests = {request_for(random_tokens(30, 8), 300),
                                         request_for(random_tokens(11, 9), 300)};
  const std::vector<Outcome> outcomes = run_together(engine, requests);
  for (size_t i = 0; i < requests.size(); ++i) {
    const Outcome expected = run(plain, requests[i]);
    EXPECT_TRUE(is_same(outcomes[i], expected));
    EXPECT_EQ(outcomes[i].result.finish_reason, expected.result.finish_reason);
    EXPECT_GT(outcomes[i].result.accepted_tokens, 0);
  }
  EXPECT_GT(outcomes[1].result.preemptions, 0);
}

TEST(Drafters, ThatCannotWorkAreRefusedAtLoad) {
  const TinyCheckpoint tiny;
  const auto refuses = [&](std::string_view part, const EngineOptions& options) {
    return raises(ErrorKind::kInvalidArgument, part,
                  [&] { const Engine engine(tiny.checkpoint.path.string(), options); });
  };
  EXPECT_TRUE(refuses("no MTP head", {.draft = "mtp"}));
  EXPECT_TRUE(refuses("found 'ngarm'", {.draft = "ngarm"}));
  EXPECT_TRUE(refuses("at most 32", {.draft_depth = 33}));
  EXPECT_TRUE(refuses("is 454, but the model's is 70", {.draft = LOCKSTEP_FIXTURES "/caller"}));
}

}  // namespace
}  // namespace lockstep
