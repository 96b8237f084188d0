// Requests that share the engine: neighbours, preemption, cancellation, threads and failures.
#include <atomic>
#include <future>
#include <thread>

#include "support/errors.h"
#include "unit/engine/outcome.h"

namespace lockstep {
namespace {

using Batching = FamilyTest;
LOCKSTEP_FOR_EVERY_FAMILY(Batching);

TEST_P(Batching, StaggeredCopiesAmongOtherTrafficInASmallCacheAllAgree) {
  Engine engine = make_engine({.chunk_tokens = 29,
                               .cache_bytes = bytes_for(layout, 4, 14),
                               .snapshot_bytes = bytes_for(layout, 3, 6)});
  const Request copy = request_for(random_tokens(70, 1), 12);
  std::vector<std::future<Outcome>> copies;
  copies.reserve(8);
  for (size_t i = 0; i < 8; ++i) {
    copies.push_back(std::async(std::launch::async, [&, i] {
      run(engine, request_for(random_tokens(5 + 17 * i, 10 + i), 3 * i + 1));
      return run_together(engine, {request_for(random_tokens(90, 20 + i), 5), copy})[1];
    }));
  }
  for (std::future<Outcome>& outcome : copies) EXPECT_TRUE(equals_cold(outcome.get(), copy));
}

TEST_P(Batching, RequestsThatArriveTogetherShareTheirPrefixAndTheirSteps) {
  Engine engine = make_engine();
  const std::vector<TokenId> system = random_tokens(150, 2);
  std::vector<Request> requests;
  requests.reserve(5);
  for (size_t i = 0; i < 5; ++i) requests.push_back(request_for(branched(system, 141, 10, i), 20));
  const std::vector<Outcome> outcomes = run_together(engine, requests);
  for (size_t i = 0; i < 5; ++i) {
    EXPECT_TRUE(equals_cold(outcomes[i], requests[i]));
    EXPECT_EQ(outcomes[i].result.cached_tokens, i == 0 ? 0 : 141);
  }
  EXPECT_EQ(engine.stats().computed_tokens, 141 + 5 * (10 + 19));
  EXPECT_LT(engine.stats().steps, 30);
}

// The older request needs its third page after `steps`, and then there is no room for the younger.
TEST_P(Batching, PreemptionAtAnyStepChangesNeitherLogitsNorPenalties) {
  const Request victim = request_for(random_tokens(12, 3), 52);
  for (const bool prefix_cache : {true, false}) {
    Engine engine = make_engine({.chunk_tokens = 64,
                                 .prefix_cache = prefix_cache,
                                 .cache_bytes = bytes_for(layout, 2, 4),
                                 .draft = "none"});
    for (size_t steps = 1; steps < 30; ++steps) {
      engine.evict_pages();
      const std::vector<Outcome> outcomes =
          run_together(engine, {request_for(random_tokens(65 - steps, steps), 60), victim});
      EXPECT_TRUE(equals_cold(outcomes[1], victim)) << steps;
      EXPECT_GT(outcomes[1].result.preemptions, 0) << steps;
      EXPECT_EQ(outcomes[0].result.preemptions, 0);
    }
  }
}

// A neighbour gets one row of logits in each step, which lets it cancel at a chosen one.
TEST_P(Batching, CancellingAtAnyStepEmitsNothingMoreAndLeavesTheCacheRight) {
  Engine engine = make_engine({.chunk_tokens = 12, .draft = "none"});
  const Request request = request_for(random_tokens(60, 4), 8);
  const std::vector<TokenId> whole = run(engine, request).result.tokens;
  for (size_t step = 0; step < 12; ++step) {
    engine.evict_pages();
    engine.evict_snapshots();
    EXPECT_EQ(engine.stats().pages + engine.stats().snapshot_bytes, 0);

    std::promise<Generation*> target;
    size_t tokens_at_cancel = 0;
    Request neighbour = request_for({token_at(0)}, step + 1);
    neighbour.on_logits = [&](Position position, std::span<const float>) {
      if (position.index != step) return;
      Generation& generation = *target.get_future().get();
      generation.cancel();
      tokens_at_cancel = generation.next(std::chrono::milliseconds(0))->tokens.size();
    };
    std::vector<Generation> both = engine.submit_all({neighbour, request});
    target.set_value(&both[1]);
    both[0].wait();
    const Result result = both[1].wait();
    EXPECT_EQ(result.finish_reason, FinishReason::kCancelled);
    EXPECT_EQ(result.tokens,
              std::vector(whole.begin(), whole.begin() + static_cast<ptrdiff_t>(tokens_at_cancel)));

    const std::vector<TokenId> extended =
        joined(joined(request.prompt, whole), random_tokens(5, step));
    EXPECT_EQ(cached_in(engine, request_for(extended)), result.computed_tokens) << step;
  }
}

class EngineTest : public testing::Test {
 protected:
  [[nodiscard]] Engine make_engine(const EngineOptions& options = {}) const {
    return Engine(tiny_.checkpoint.path.string(), options);
  }

 private:
  const TinyCheckpoint tiny_{{.architecture = "qwen35"}};
};

TEST_F(EngineTest, UpdatesAddUpToTheResult) {
  Engine engine = make_engine({.chunk_tokens = 16});
  Generation generation = engine.submit(request_for(random_tokens(100, 1), 25));
  std::vector<TokenId> streamed;
  size_t done = 0;
  while (const std::optional<Update> update = generation.next()) {
    streamed = joined(streamed, update->tokens);
    EXPECT_GE(update->prompt_tokens_done, std::exchange(done, update->prompt_tokens_done));
  }
  const Result result = generation.wait();
  EXPECT_EQ(done, 100);
  EXPECT_EQ(streamed.size(), 25);
  EXPECT_EQ(streamed, result.tokens);
  EXPECT_EQ(result.finish_reason, FinishReason::kMaxTokens);
}

TEST_F(EngineTest, APromptThatCanNeverFitIsRefusedAndAnOutputThatFillsTheCacheEnds) {
  Engine engine = make_engine({.cache_bytes = 20 << 10});
  const size_t capacity = engine.limits().context_tokens;
  ASSERT_LT(capacity, 1000);
  EXPECT_TRUE(raises(ErrorKind::kLimit, "the cache has 20.0 KiB",
                     [&] { engine.submit(request_for(random_tokens(capacity + 1, 1))); }));
  const Result result = engine.submit(request_for(random_tokens(capacity - 3, 1), 50)).wait();
  EXPECT_EQ(result.finish_reason, FinishReason::kContextFull);
  EXPECT_EQ(result.tokens.size(), 4);
}

TEST_F(EngineTest, OneBadRequestKeepsTheOthersOutOfTheQueue) {
  Engine engine = make_engine();
  EXPECT_TRUE(raises(ErrorKind::kInvalidArgument, "out of range", [&] {
    engine.submit_all({request_for({token_at(1)}), request_for({token_at(70)})});
  }));
  EXPECT_TRUE(raises(ErrorKind::kInvalidArgument, "no tokens", [&] { engine.submit({}); }));
  EXPECT_TRUE(raises(ErrorKind::kInvalidArgument, "logit_rows",
                     [&] { engine.submit({.prompt = {token_at(1)}, .logit_rows = 2}); }));
  EXPECT_EQ(engine.stats().steps, 0);
}

TEST_F(EngineTest, AFailureEndsOnlyItsOwnRequest) {
  Engine engine = make_engine();
  Request failing = request_for(random_tokens(20, 1));
  failing.on_logits = [](Position, std::span<const float>) { throw std::out_of_range("mine"); };
  std::vector<Generation> both = engine.submit_all({failing, request_for(random_tokens(20, 2), 9)});
  EXPECT_THROW(both[0].wait(), std::out_of_range);
  EXPECT_EQ(both[1].wait().tokens.size(), 9);
}

TEST(Faults, ARowThatIsNotFiniteFailsItsRequestUnseenAndIsNeverCached) {
  const TinyCheckpoint tiny({.architecture = "gpt2", .kv_heads = 4, .broken_position = 40});
  Engine engine(tiny.checkpoint.path.string(), {.chunk_tokens = 16});
  const std::vector<TokenId> tokens = random_tokens(90, 1);
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_TRUE(
        raises(ErrorKind::kNumeric, "not finite", [&] { run(engine, request_for(tokens)); }));
  }
  EXPECT_EQ(run(engine, request_for(branched(tokens, 39, 1), 1)).result.cached_tokens, 32);
}

TEST_F(EngineTest, CancellingWaitsForACallbackThatIsRunning) {
  Engine engine = make_engine();
  std::promise<void> entered;
  int calls_finished = 0;
  Request request = request_for({token_at(1)}, 1000);
  request.on_logits = [&](Position position, std::span<const float>) {
    if (position.index == 0) entered.set_value();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    ++calls_finished;
  };
  Generation generation = engine.submit(request);
  entered.get_future().wait();
  generation.cancel();
  const int at_cancel = calls_finished;
  generation.wait();
  EXPECT_GE(at_cancel, 1);
  EXPECT_EQ(calls_finished, at_cancel);
}

TEST_F(EngineTest, DroppingAGenerationOrTheEngineCancels) {
  std::optional<Generation> survivor;
  {
    Engine engine = make_engine({.context_tokens = 1 << 20, .parallel = 1});
    engine.submit(request_for({token_at(1)}, 1 << 20));
    EXPECT_EQ(engine.submit(request_for({token_at(2)}, 5)).wait().tokens.size(), 5);
    survivor = engine.submit(request_for({token_at(3)}, 1 << 20));
  }
  EXPECT_EQ(survivor->wait().finish_reason, FinishReason::kCancelled);
}

TEST_F(EngineTest, ManyThreadsMaySubmitStreamCancelAndEvictAtOnce) {
  Engine engine =
      make_engine({.threads = 3, .chunk_tokens = 16, .parallel = 4, .cache_bytes = 60 << 10});
  const Request request = request_for(random_tokens(70, 1), 20);
  const std::vector<TokenId> expected = make_engine().submit(request).wait().tokens;
  std::atomic<size_t> whole_answers = 0;
  std::vector<std::jthread> clients;
  clients.reserve(6);
  for (uint64_t seed = 0; seed < 6; ++seed) {
    clients.emplace_back([&, seed] {
      Random random(seed);
      for (int round = 0; round < 12; ++round) {
        Generation generation = engine.submit(request);
        if (random.below(4) == 0) engine.evict_pages();
        if (random.below(4) == 0) engine.evict_snapshots();
        if (round % 3 == 0 && generation.next()) generation.cancel();
        const std::vector<TokenId> tokens = generation.wait().tokens;
        EXPECT_TRUE(std::equal(tokens.begin(), tokens.end(), expected.begin()));
        EXPECT_LE(engine.stats().running, 4);
        whole_answers += tokens.size() == expected.size();
      }
    });
  }
  clients.clear();
  EXPECT_GE(whole_answers, 6 * 8);
}

}  // namespace
}  // namespace lockstep
