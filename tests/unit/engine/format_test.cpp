// Replies that are held to a format, on a tiny model that was trained to reason.
#include "unit/engine/outcome.h"

namespace lockstep {
namespace {

constexpr std::string_view kCallerFolder = LOCKSTEP_FIXTURES "/caller";

// Its reasoning is cut short, and its answer is 12 numbers in an order that a hot sampler chooses.
Request constrained_request(const Engine& engine) {
  Request request =
      engine.chat_request({.messages_json = R"([{"role": "user", "content": "hello"}])"},
                          {.schema_json = R"({"type": "array", "minItems": 12, "maxItems": 12,
                          "uniqueItems": true,
                          "items": {"type": "integer", "minimum": 10, "maximum": 21}})",
                           .reasoning_tokens = 5});
  request.sampling = {.frequency_penalty = 0.5f, .temperature = 1, .seed = 7};
  request.top_logprobs = 2;
  return request;
}

std::vector<float> chosen_logprobs(const Result& result) {
  std::vector<float> values;
  values.reserve(result.logprobs.size());
  for (const Logprobs& logprobs : result.logprobs) values.push_back(logprobs.chosen);
  return values;
}

// The older request needs another page after `steps`, and then there is no room for the younger.
TEST(Format, PreemptionAtAnyStepChangesNeitherTheGrammarNorTheBudget) {
  Engine cold(kCallerFolder, {.threads = 1, .prefix_cache = false, .draft = "none"});
  const Request victim = constrained_request(cold);
  const Outcome expected = run(cold, victim);
  ASSERT_EQ(expected.result.finish_reason, FinishReason::kEndToken);
  ASSERT_GT(expected.result.reasoning_tokens, 5);
  ASSERT_GT(expected.result.tokens.size(), expected.result.reasoning_tokens + 20);

  const StateLayout layout = inspect_model(open_checkpoint(kCallerFolder), {}).state;
  Engine engine(kCallerFolder,
                {.threads = 2, .cache_bytes = 5 * layout.page_bytes, .draft = "none"});
  for (size_t steps = 1; steps < 30; ++steps) {
    Request older = request_for(random_tokens(65 - steps, steps), 60);
    older.stop.ignore_end_tokens = true;
    engine.evict_pages();
    const Outcome outcome = run_together(engine, {older, victim})[1];
    EXPECT_GT(outcome.result.preemptions, 0) << steps;
    EXPECT_TRUE(is_same(outcome, expected)) << steps;
    EXPECT_TRUE(same_bits(chosen_logprobs(outcome.result), chosen_logprobs(expected.result)));
  }
  EXPECT_EQ(engine.stats().leaked_pages, 0);
}

// Every draft is right, so each step passes through the budget, the grammar or a stop in mid-span.
TEST(Format, VerificationAdvancesItTokenByTokenAndKeepsNothingPastAStop) {
  Engine cold(kCallerFolder, {.threads = 1, .prefix_cache = false, .draft = "none"});
  const Request whole = constrained_request(cold);
  const std::vector<TokenId> known = joined(whole.prompt, run(cold, whole).result.tokens);
  for (const size_t depth : {1, 3, 8, 32}) {
    Engine engine(kCallerFolder, {.threads = 2, .draft = "ngram", .draft_depth = depth});
    for (const std::vector<std::string>& stops : {std::vector<std::string>(), {","}}) {
      Request request = whole;
      request.stop.strings = stops;
      const Outcome expected = run(cold, request);
      request.on_draft = [&](Position position, std::vector<TokenId>& drafts) {
        drafts.assign(known.begin() + static_cast<ptrdiff_t>(position.index), known.end());
      };
      const Outcome outcome = run(engine, request);
      EXPECT_TRUE(is_same(outcome, expected)) << depth;
      EXPECT_EQ(outcome.result.text, expected.result.text);
      EXPECT_EQ(outcome.result.finish_reason, expected.result.finish_reason);
      EXPECT_TRUE(same_bits(chosen_logprobs(outcome.result), chosen_logprobs(expected.result)));
      EXPECT_EQ(outcome.result.cached_tokens + outcome.result.computed_tokens,
                expected.result.computed_tokens);
      EXPECT_GE(2 * outcome.result.accepted_tokens + 2, outcome.result.tokens.size());
    }
  }
}

TEST(Format, AModelThatWouldEndWhileReasoningStillAnswers) {
  Engine engine(kCallerFolder, {.threads = 1});
  Request request = constrained_request(engine);
  request.format = engine
                       .chat_request({.messages_json = R"([{"role": "user", "content": "a"}])"},
                                     {.schema_json = R"({"const": true})"})
                       .format;
  request.sampling = {.logit_bias = {{engine.tokenize("<|end|>").at(0), 1000}}};
  const std::string text = engine.submit(request).wait().text;
  EXPECT_TRUE(text.starts_with("<think>") && text.ends_with("true")) << text;
  EXPECT_EQ(text.find("so let me think"), std::string::npos) << text;
}

TEST(Format, ACallerThatNeverWaitsIsToldOfEachUpdateAndOnceOfTheEnd) {
  size_t updates = 0;
  std::vector<Result> ends;
  Result result;
  {
    Engine engine(kCallerFolder, {.threads = 1});
    Request request = constrained_request(engine);
    request.on_update = [&] { ++updates; };
    request.on_end = [&](const Result& summary) { ends.push_back(summary); };
    result = engine.submit(request).wait();
    ASSERT_EQ(ends.size(), 1);
  }
  EXPECT_EQ(ends[0].output_tokens, result.tokens.size());
  EXPECT_EQ(updates, result.tokens.size() + 1);
}

TEST(Format, ARequestForAFormatNeedsATokenizer) {
  const TinyCheckpoint tiny;
  Engine engine(tiny.checkpoint.path.string());
  EXPECT_THROW(engine.submit({.prompt = {token_at(1)}, .format = Engine::json_format("{}")}),
               Error);
}

}  // namespace
}  // namespace lockstep
