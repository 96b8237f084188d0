// Drafts from a prediction, from earlier answers and from a grammar; and a drafter's shared steps.
#include "engine/drafting/earlier_answers.h"
#include "engine/host/host.h"
#include "support/errors.h"
#include "unit/engine/outcome.h"

namespace lockstep {
namespace {

using DraftSources = FamilyTest;
INSTANTIATE_TEST_SUITE_P(With, DraftSources, testing::Values(tiny_families()[1]),
                         [](const auto& test) { return test.param.name; });

TEST_P(DraftSources, APredictionIsFollowedFromItsStartAndFoundAgainAfterAnEdit) {
  Engine engine = make_engine({.draft = "ngram", .draft_depth = 7, .shares_drafts = false});
  Request request = request_for(random_tokens(20, 1), 65);
  const Outcome plain = run(engine, request);
  EXPECT_LT(plain.result.accepted_tokens, 8);

  request.prediction = plain.result.tokens;
  const Outcome predicted = run(engine, request);
  EXPECT_TRUE(equals_cold(predicted, request));
  EXPECT_EQ(predicted.result.accepted_tokens, 56);

  request.prediction.erase(request.prediction.begin() + 20, request.prediction.begin() + 25);
  const Outcome edited = run(engine, request);
  EXPECT_TRUE(is_same(edited, plain));
  EXPECT_GT(edited.result.accepted_tokens, 40);

  request.prediction = {token_at(kTinyVocabulary)};
  EXPECT_TRUE(raises(ErrorKind::kInvalidArgument, "prediction", [&] { engine.submit(request); }));
}

TEST_P(DraftSources, AnEarlierAnswerServesOnlyItsOwnSalt) {
  const auto accepted_the_second_time = [&](EngineOptions options, const char* first_salt,
                                            const char* second_salt) {
    options.draft = "ngram";
    options.draft_depth = 7;
    Engine engine = make_engine(options);
    Request request = request_for(random_tokens(20, 1), 65);
    request.cache_salt = first_salt;
    const size_t unaided = run(engine, request).result.accepted_tokens;
    request.cache_salt = second_salt;
    const Outcome again = run(engine, request);
    EXPECT_TRUE(equals_cold(again, request));
    return again.result.accepted_tokens - unaided;
  };
  EXPECT_GT(accepted_the_second_time({}, "", ""), 48);
  EXPECT_GT(accepted_the_second_time({.shares_drafts = false}, "ours", "ours"), 48);
  EXPECT_EQ(accepted_the_second_time({.shares_drafts = false}, "", ""), 0);
  EXPECT_EQ(accepted_the_second_time({}, "ours", "theirs"), 0);
  EXPECT_EQ(accepted_the_second_time({}, "ours", ""), 0);
  EXPECT_EQ(accepted_the_second_time({.prefix_cache = false}, "ours", "ours"), 0);
}

TEST(EarlierAnswers, ForgetsTheOldestAndNeverGivesAnotherSalts) {
  EarlierAnswers answers;
  const std::vector<TokenId> first = {token_at(1000), token_at(1), token_at(2), token_at(3),
                                      token_at(4)};
  const std::span<const TokenId> start = std::span(first).first(4);
  answers.remember("a", first);
  ASSERT_NE(answers.find("a", start), nullptr);
  EXPECT_EQ(*answers.find("a", start), first);
  // So many answers fill most slots, so these look-ups meet answers of the wrong salt.
  for (size_t seed = 0; seed * 1000 <= EarlierAnswers::kMostTokens; ++seed)
    answers.remember("b", random_tokens(1000, seed));
  for (size_t seed = 0; seed < 100; ++seed)
    EXPECT_EQ(answers.find("c", random_tokens(4, seed)), nullptr);
  EXPECT_EQ(answers.find("a", start), nullptr);
}

TEST(DraftSource, WhatAGrammarForcesIsDraftedAndChangesNoToken) {
  Engine engine(LOCKSTEP_FIXTURES "/caller",
                {.threads = 1, .draft = "ngram", .draft_depth = 8, .shares_drafts = false});
  Request request = engine.chat_request(
      {.messages_json = R"([{"role": "user", "content": "hello"}])"},
      {.schema_json = R"({"const": "0192837465/7#9%1^3&5*2(8)4~6"})", .reasoning_tokens = 0});
  request.sampling = {.temperature = 0};
  const Result drafted = engine.submit(request).wait();
  request.allows_drafts = false;
  EXPECT_EQ(drafted.tokens, engine.submit(request).wait().tokens);
  EXPECT_GT(drafted.accepted_tokens, 18);
}

// It counts the bytes of the head that are read, which is the whole head in each step.
class HeadCountingHost final : public Host {
 public:
  std::shared_ptr<Backend> make_backend(Isa isa, std::shared_ptr<ThreadPool> pool) override {
    std::shared_ptr<Backend> backend = Host::make_backend(isa, std::move(pool));
    backend->record_in(&profile);
    return backend;
  }
  [[nodiscard]] double head_bytes() const {
    return profile[static_cast<size_t>(Stage::kHead)].work.bytes;
  }

  Profile profile;
};

TEST_P(DraftSources, RequestsShareTheDraftersStepsAndSampleSideBySide) {
  const auto head_bytes_for = [&](size_t count) {
    const auto host = std::make_shared<HeadCountingHost>();
    Engine engine(tiny.checkpoint.path.string(),
                  {.threads = 3, .draft = tiny.checkpoint.path.string(), .draft_depth = 3},
                  {.host = host});
    std::vector<Request> requests(count);
    for (size_t i = 0; i < count; ++i) {
      requests[i] = {.prompt = random_tokens(9, i),
                     .sampling = {.temperature = 2, .seed = i},
                     .stop = {.max_tokens = 21}};
    }
    std::vector<Generation> generations = engine.submit_all(requests);
    Engine plain = make_engine({.draft = "none"});
    for (size_t i = 0; i < count; ++i) {
      const Result result = generations[i].wait();
      EXPECT_EQ(result.accepted_tokens, 15);
      EXPECT_EQ(result.tokens, run(plain, requests[i]).result.tokens);
    }
    return host->head_bytes();
  };
  EXPECT_EQ(head_bytes_for(5), head_bytes_for(1));
}

}  // namespace
}  // namespace lockstep
