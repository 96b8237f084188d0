// Running requests on an Engine, and comparing all that they produce.
#pragma once

#include <gtest/gtest.h>

#include <memory>

#include "base/random.h"
#include "lockstep/engine.h"
#include "numerics/same_bits.h"
#include "support/tiny_model.h"

namespace lockstep {

inline constexpr size_t kAmpleBytes = 256 << 20;

struct Outcome {
  Result result;
  std::vector<float> logits;  // the last prompt row's, and each output row's
};

// Seeded, and with penalties, so that it depends on the whole history.
inline Request request_for(std::vector<TokenId> prompt, size_t outputs = 3) {
  return {.prompt = std::move(prompt),
          .sampling = {.repetition_penalty = 1.3f,
                       .frequency_penalty = 0.5f,
                       .temperature = 3,
                       .seed = 7},
          .stop = {.max_tokens = outputs}};
}

inline std::vector<Outcome> run_together(Engine& engine, std::vector<Request> requests) {
  std::vector<Outcome> outcomes(requests.size());
  for (size_t i = 0; i < requests.size(); ++i) {
    requests[i].on_logits = [&logits = outcomes[i].logits](Position, std::span<const float> row) {
      logits.insert(logits.end(), row.begin(), row.end());
    };
  }
  std::vector<Generation> generations = engine.submit_all(std::move(requests));
  for (size_t i = 0; i < outcomes.size(); ++i) outcomes[i].result = generations[i].wait();
  return outcomes;
}

inline Outcome run(Engine& engine, const Request& request) {
  return run_together(engine, {request})[0];
}

inline testing::AssertionResult is_same(const Outcome& found, const Outcome& expected) {
  if (expected.logits.empty()) return testing::AssertionFailure() << "there are no logits";
  if (!same_bits(found.logits, expected.logits))
    return testing::AssertionFailure() << "the logits differ";
  if (found.result.tokens != expected.result.tokens)
    return testing::AssertionFailure() << "the tokens differ";
  return testing::AssertionSuccess();
}

inline std::vector<TokenId> joined(std::vector<TokenId> first, const std::vector<TokenId>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// The first `kept` of `tokens`, and then `more` of which the first differs from what followed.
inline std::vector<TokenId> branched(const std::vector<TokenId>& tokens, size_t kept, size_t more,
                                     size_t seed = 0) {
  std::vector<TokenId> rest = random_tokens(more, 1000 + kept + seed);
  if (kept < tokens.size())
    rest[0] = token_at((index_of(tokens[kept]) + 1 + seed) % kTinyVocabulary);
  return joined({tokens.begin(), tokens.begin() + static_cast<ptrdiff_t>(kept)}, rest);
}

// Room for `requests` that together have `pages`, all of which their windows may need too.
inline size_t bytes_for(const StateLayout& layout, size_t requests, size_t pages) {
  return (pages + 1) * layout.page_bytes + pages * layout.window_page_bytes +
         requests * layout.recurrent_bytes;
}

// A test on a dense, a hybrid or a windowed model.
class FamilyTest : public testing::TestWithParam<TinyFamily> {
 protected:
  [[nodiscard]] Engine make_engine(EngineOptions options = {}) const {
    options.kv = GetParam().kv;
    options.threads = options.threads.value_or(2);
    options.cache_bytes = options.cache_bytes.value_or(kAmpleBytes);
    options.snapshot_bytes = options.snapshot_bytes.value_or(kAmpleBytes);
    return Engine(tiny.checkpoint.path.string(), options);
  }

  // Whether it equals the request run alone, in one pass, on an engine that caches nothing.
  testing::AssertionResult equals_cold(const Outcome& outcome, const Request& request) {
    return is_same(outcome, run(cold_, request));
  }

  // Runs the request, checks it against a cold run, and returns how many tokens were cached.
  size_t cached_in(Engine& engine, const Request& request) {
    const Outcome outcome = run(engine, request);
    EXPECT_TRUE(equals_cold(outcome, request)) << "with " << request.prompt.size() << " tokens";
    EXPECT_EQ(outcome.result.cached_tokens + outcome.result.computed_tokens,
              request.prompt.size() + outcome.result.tokens.size() - 1);
    return outcome.result.cached_tokens;
  }

  const TinyCheckpoint tiny{GetParam().shape};
  const StateLayout layout = inspect_model(tiny.checkpoint, {.kv = GetParam().kv}).state;

 private:
  Engine cold_ =
      make_engine({.threads = 1, .chunk_tokens = 1024, .prefix_cache = false, .draft = "none"});
};

}  // namespace lockstep

#define LOCKSTEP_FOR_EVERY_FAMILY(suite)                                    \
  INSTANTIATE_TEST_SUITE_P(With, suite, testing::ValuesIn(tiny_families()), \
                           [](const auto& test) { return test.param.name; })
