// Whatever the cache holds or has lost, a request gives a cold run's bits, and reuses what it can.
#include "unit/engine/outcome.h"

namespace lockstep {
namespace {

constexpr size_t kPage = kDefaultPageTokens;

using PrefixCache = FamilyTest;
LOCKSTEP_FOR_EVERY_FAMILY(PrefixCache);

TEST_P(PrefixCache, AHitOfAnyLengthEqualsAMiss) {
  for (const size_t hit : {size_t{1}, kPage - 1, kPage, kPage + 1}) {
    Engine engine = make_engine();
    const std::vector<TokenId> prefix = random_tokens(hit, hit);
    EXPECT_EQ(cached_in(engine, request_for(prefix, 1)), 0);
    const Request longer = request_for(branched(prefix, hit, 40));
    EXPECT_EQ(cached_in(engine, longer), hit);
    EXPECT_EQ(cached_in(engine, longer), hit + 39);  // all but the row whose logits are wanted
  }
}

TEST_P(PrefixCache, WithOnlyThePagesLeftEveryTransitionRunsAndThePagesStayShared) {
  const Request request = request_for(random_tokens(300, 1));
  for (const size_t snapshot_bytes : {kAmpleBytes, size_t{0}}) {
    Engine engine = make_engine({.chunk_tokens = 50, .snapshot_bytes = snapshot_bytes});
    cached_in(engine, request);
    EXPECT_EQ(engine.stats().snapshots > 0, layout.needs_snapshots() && snapshot_bytes > 0);
    engine.evict_snapshots();
    const size_t pages = engine.stats().pages;

    size_t pages_while_running = 0;
    Request watched = request;
    watched.on_logits = [&](Position, std::span<const float>) {
      pages_while_running = engine.stats().pages;
    };
    engine.submit(watched).wait();
    EXPECT_LE(pages_while_running, pages + 1);
    engine.evict_snapshots();
    EXPECT_EQ(cached_in(engine, request), layout.needs_snapshots() ? 0 : 299);
  }
}

TEST_P(PrefixCache, AnEarlierSnapshotIsUsedAndALaterOneIsNot) {
  Engine engine = make_engine({.chunk_tokens = 50});
  const std::vector<TokenId> tokens = random_tokens(300, 2);  // snapshots at 44, 172 and 299
  cached_in(engine, request_for(tokens));
  EXPECT_EQ(cached_in(engine, request_for(branched(tokens, 171, 9))),
            layout.needs_snapshots() ? 44 : 171);
  EXPECT_EQ(cached_in(engine, request_for(branched(tokens, 43, 99))),
            layout.needs_snapshots() ? 0 : 43);
}

TEST_P(PrefixCache, ASnapshotWithoutItsPagesIsNotUsed) {
  Engine engine = make_engine({.chunk_tokens = 50});
  const Request request = request_for(random_tokens(300, 3));
  cached_in(engine, request);
  const size_t snapshots = engine.stats().snapshots;
  engine.evict_pages();
  EXPECT_EQ(engine.stats().pages, 0);
  EXPECT_EQ(engine.stats().snapshots, snapshots);
  EXPECT_EQ(cached_in(engine, request), 0);
}

TEST_P(PrefixCache, ASnapshotOffEveryBoundaryIsFiledUnderItsOwnPosition) {
  Engine engine = make_engine({.chunk_tokens = 37});
  const std::vector<TokenId> first = random_tokens(101, 4);
  const std::vector<TokenId> second = random_tokens(150, 5);
  run_together(engine, {request_for(first, 1), request_for(second, 1)});
  EXPECT_EQ(cached_in(engine, request_for(branched(first, 101, 20))), 101);
  EXPECT_EQ(cached_in(engine, request_for(branched(second, 149, 20))), 149);
}

TEST_P(PrefixCache, ShortSuffixesNeitherStartFromZeroNorOverwriteWhatTheyShare) {
  Engine engine = make_engine();
  const std::vector<TokenId> prefix = random_tokens(45, 6);
  cached_in(engine, request_for(prefix, 1));
  for (size_t suffix = 1; suffix <= kTinyTaps; ++suffix) {
    for (size_t variant = 0; variant < 2; ++variant) {
      std::vector<TokenId> tokens = branched(prefix, 45, suffix);
      tokens[45] = token_at(2 * suffix + variant);
      EXPECT_EQ(cached_in(engine, request_for(tokens)), 45);
    }
  }
}

TEST_P(PrefixCache, ABranchAtAnyPositionEqualsACleanRun) {
  Engine engine = make_engine();
  const std::vector<TokenId> tokens = random_tokens(40, 7);
  cached_in(engine, request_for(tokens));
  size_t cached = 0;
  for (size_t kept = 0; kept <= 40; ++kept)
    cached += cached_in(engine, request_for(branched(tokens, kept, 5), 1));
  EXPECT_GT(cached, 400);
}

TEST_P(PrefixCache, RecycledMemoryKeepsNothingOfTheLastRequest) {
  Engine engine = make_engine({.prefix_cache = false});
  const Request second = request_for(random_tokens(9, 9));
  const Outcome fresh = run(engine, second);
  run(engine, request_for(random_tokens(90, 8)));
  EXPECT_TRUE(is_same(run(engine, second), fresh));
  EXPECT_EQ(engine.stats().pages, 0);
}

TEST_P(PrefixCache, OutputIsReusedAndIfItComesBackAsOtherTokensThePromptStillIs) {
  Engine engine = make_engine();
  const std::vector<TokenId> prompt = random_tokens(200, 10);
  const std::vector<TokenId> history =
      joined(prompt, run(engine, request_for(prompt, 30)).result.tokens);
  EXPECT_EQ(cached_in(engine, request_for(branched(history, 230, 10))), 229);
  EXPECT_GE(cached_in(engine, request_for(branched(history, 212, 30))), 199);
}

TEST_P(PrefixCache, RowsWhoseLogitsAreWantedAreComputedEvenWhenCached) {
  Engine engine = make_engine({.chunk_tokens = 50});
  Request request = request_for(random_tokens(300, 11));
  cached_in(engine, request);
  request.logit_rows = 128;
  EXPECT_EQ(cached_in(engine, request), 172);
}

// The prompt and the chunks with which skipped transitions were first seen in another engine.
TEST(LongPrompt, GivesTheSameBitsAfterEveryKindOfEviction) {
  const TinyCheckpoint tiny(
      {.architecture = "qwen35", .hidden = 32, .heads = 1, .kv_heads = 1, .context = 65536});
  Engine engine(tiny.checkpoint.path.string(),
                {.chunk_tokens = 8192, .cache_bytes = kAmpleBytes, .snapshot_bytes = kAmpleBytes});
  const Request request = request_for(random_tokens(49'326, 1));
  const Outcome cold = run(engine, request);
  const auto cached_after = [&](bool evicts_snapshots, bool evicts_pages) {
    if (evicts_snapshots) engine.evict_snapshots();
    if (evicts_pages) engine.evict_pages();
    const Outcome outcome = run(engine, request);
    EXPECT_TRUE(is_same(outcome, cold));
    EXPECT_EQ(outcome.result.cached_tokens + outcome.result.computed_tokens, 49'326 + 2);
    return outcome.result.cached_tokens;
  };
  EXPECT_EQ(cached_after(false, false), 49'325);
  EXPECT_EQ(cached_after(true, false), 0);
  EXPECT_EQ(cached_after(false, true), 0);
  EXPECT_EQ(cached_after(true, true), 0);
}

// The model was trained to answer the token 2 with the token that followed the 1. Its attention was
// frozen, so only its recurrent state can carry that.
TEST(TrainedHybrid, RecallsAnEarlyTokenAfterEveryKindOfEviction) {
  Engine engine(LOCKSTEP_FIXTURES "/recall",
                {.cache_bytes = kAmpleBytes, .snapshot_bytes = kAmpleBytes});
  for (const size_t key : {9, 22}) {
    std::vector<TokenId> tokens = random_tokens(3000, key);
    for (TokenId& token : tokens) token = token_at(24 + index_of(token) % 40);
    tokens[0] = token_at(0);
    tokens[5] = token_at(1);
    tokens[6] = token_at(key);
    tokens.back() = token_at(2);
    const auto answer = [&](const std::vector<TokenId>& prompt) {
      return engine.submit({.prompt = prompt, .stop = {.max_tokens = 1}}).wait();
    };
    const auto cached_in_recalling = [&] {
      const Result result = answer(tokens);
      EXPECT_EQ(index_of(result.tokens.at(0)), key);
      return result.cached_tokens;
    };

    EXPECT_EQ(cached_in_recalling(), 0);
    EXPECT_EQ(cached_in_recalling(), 2999);
    engine.evict_snapshots();
    EXPECT_EQ(cached_in_recalling(), 0);
    engine.evict_pages();
    EXPECT_EQ(cached_in_recalling(), 0);
    engine.evict_snapshots();
    engine.evict_pages();
    EXPECT_EQ(cached_in_recalling(), 0);
    EXPECT_NE(index_of(answer({tokens.begin() + 512, tokens.end()}).tokens.at(0)), key);
  }
}

}  // namespace
}  // namespace lockstep
