// Every way of running the forward pass gives the bits of one cold pass.
#include <gtest/gtest.h>

#include <cfenv>

#include "base/random.h"
#include "numerics/same_bits.h"
#include "support/errors.h"
#include "support/tiny_model.h"

namespace lockstep {
namespace {

std::span<const float> rows(const std::vector<float>& logits, size_t first, size_t count) {
  return std::span(logits).subspan(first * kTinyVocabulary, count * kTinyVocabulary);
}

class Exactness : public testing::TestWithParam<TinyFamily> {
 protected:
  std::vector<float> cold(std::span<const TokenId> tokens) {
    return TinyRunner(tiny, options).logits(tokens);
  }

  const TinyCheckpoint tiny{GetParam().shape};
  const ModelOptions options = {.kv = GetParam().kv};
};

std::vector<TinyFamily> families() {
  std::vector<TinyFamily> all = tiny_families();
  all.push_back({"OddSizes", {.type = WeightType::kBF16, .width = 27, .hidden = 70}, KvType::kF32});
  all.push_back({"LearnedPositions", {.architecture = "gpt2", .kv_heads = 4}, KvType::kQ8_0});
  all.push_back({"IntegerAttention", {.head_width = 24}, KvType::kInt8});
  all.push_back({"IntegerWindows", {.architecture = "gemma3"}, KvType::kInt8});
  all.push_back({"IntegerSparse", {.architecture = "qwen4exp"}, KvType::kInt8});
  return all;
}

INSTANTIATE_TEST_SUITE_P(With, Exactness, testing::ValuesIn(families()),
                         [](const auto& test) { return test.param.name; });

TEST_P(Exactness, ChunksChangeNothing) {
  const std::vector<TokenId> tokens = random_tokens(150, 1);
  const std::vector<float> expected = cold(tokens);
  for (const size_t chunk : {1, 7, 64}) {
    EXPECT_TRUE(same_bits(TinyRunner(tiny, options, {.chunk = chunk}).logits(tokens), expected))
        << chunk;
  }
}

TEST_P(Exactness, ThreadsNeverSplitASum) {
  const std::vector<TokenId> tokens = random_tokens(530, 2);
  const std::vector<float> expected = cold(tokens);
  for (const size_t threads : {1, 2, 3, 7}) {
    TinyRunner runner(tiny, options, {.threads = threads});
    Sequence sequence(runner.pools);
    EXPECT_TRUE(
        same_bits(runner.logits(sequence, std::span(tokens).first(520)), rows(expected, 0, 520)));
    for (size_t i = 520; i < 530; ++i) {
      EXPECT_TRUE(same_bits(runner.logits(sequence, {&tokens[i], 1}), rows(expected, i, 1)))
          << threads << " threads, position " << i;
    }
  }
}

TEST_P(Exactness, ACachesCapacityIsNotItsLength) {
  const std::vector<TokenId> tokens = random_tokens(6, 3);
  std::vector<TokenId> changed = tokens;
  changed[5] = token_at((index_of(tokens[5]) + 1) % kTinyVocabulary);
  const std::vector<float> expected = cold(tokens);
  for (const size_t slots : {16, 48, 256}) {
    TinyRunner runner(tiny, {.kv = options.kv, .page_tokens = slots});
    EXPECT_TRUE(same_bits(runner.logits(tokens), expected)) << slots;
    const std::vector<float> found = runner.logits(changed);
    EXPECT_TRUE(same_bits(rows(found, 0, 5), rows(expected, 0, 5))) << slots;
    EXPECT_FALSE(same_bits(rows(found, 5, 1), rows(expected, 5, 1))) << slots;
  }
}

TEST_P(Exactness, ABlockAfterCachedTokensEqualsOnePassWhateverLiesBeyondIt) {
  const std::vector<TokenId> tokens = random_tokens(56, 4);
  const std::vector<float> expected = cold(tokens);
  for (const size_t abandoned : {0, 15}) {
    TinyRunner runner(tiny, options);
    Sequence earlier(runner.pools);
    runner.logits(earlier, std::span(tokens).first(48));
    const Snapshot snapshot = earlier.snapshot();
    runner.logits(earlier, random_tokens(abandoned, 5));
    Sequence sequence(runner.pools);
    sequence.share_pages(earlier.pages().first(2), Position{48});
    sequence.restore(snapshot);
    EXPECT_TRUE(
        same_bits(runner.logits(sequence, std::span(tokens).subspan(48)), rows(expected, 48, 8)));
  }
}

TEST_P(Exactness, UnwrittenMemoryNeverReachesASum) {
  for (const size_t count : {1, 17, 131}) {
    const std::vector<TokenId> tokens = random_tokens(count, 6);
    TinyRunner runner(tiny, options, {.threads = 2, .chunk = 129});
    for (PagePool* pool :
         {&runner.pools.pages, &runner.pools.window_pages, &runner.pools.recurrent}) {
      std::vector<Page> pages(8);
      for (Page& page : pages) {
        page = pool->allocate();
        std::fill_n(page.get(), pool->page_bytes(), std::byte{0xFF});
      }
    }
    runner.runner.poison_scratch();
    EXPECT_TRUE(same_bits(runner.logits(tokens), cold(tokens))) << count;
    EXPECT_EQ(runner.pools.pages.pages_made(), 8);
  }
}

TEST_P(Exactness, NeighboursInARaggedStepChangeNothing) {
  constexpr size_t kSequences = 4, kTokens = 140;
  TinyRunner runner(tiny, options, {.threads = 3});
  std::vector<std::vector<TokenId>> tokens;
  std::vector<std::vector<float>> expected;
  std::vector<Sequence> sequences;
  for (size_t s = 0; s < kSequences; ++s) {
    expected.push_back(cold(tokens.emplace_back(random_tokens(kTokens, 10 + s))));
    sequences.emplace_back(runner.pools);
  }
  Random random(7);
  for (size_t remaining = kSequences * kTokens; remaining > 0;) {
    std::vector<Span> step;
    size_t wanted = 0;
    for (size_t s = 0; s < kSequences; ++s) {
      const Position start = sequences[s].end();
      const size_t count = std::min(random.below(3 + 12 * s), kTokens - start.index);
      step.push_back({&sequences[s], start, std::span(tokens[s]).subspan(start.index, count),
                      random.below(count + 1)});
      wanted += step.back().logit_rows;
      remaining -= count;
    }
    runner.runner.forward(step, [&](const LogitsRow& row) {
      --wanted;
      EXPECT_GE(row.position + step[row.span].logit_rows, sequences[row.span].end());
      EXPECT_TRUE(same_bits(row.values, rows(expected[row.span], row.position.index, 1)))
          << "sequence " << row.span << ", position " << row.position.index;
    });
    ASSERT_EQ(wanted, 0);
  }
}

TEST_P(Exactness, TheHostsFloatingPointModeChangesNothingAndIsKept) {
  const std::vector<TokenId> tokens = random_tokens(20, 8);
  const std::vector<float> expected = cold(tokens);
  std::fesetround(FE_DOWNWARD);
  const std::vector<float> found = TinyRunner(tiny, options, {.threads = 2}).logits(tokens);
  EXPECT_EQ(std::fegetround(), FE_DOWNWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_TRUE(same_bits(found, expected));
}

TEST(Windows, AChunkLongerThanTheWindowKeepsTheKeysThatItsFirstQueriesNeed) {
  for (const size_t window : {8, 32, 45}) {
    const TinyCheckpoint tiny({.architecture = "gemma3", .window = window});
    const std::vector<TokenId> tokens = random_tokens(5 * window, window);
    const std::vector<float> expected = TinyRunner(tiny).logits(tokens);
    for (const size_t chunk : {window - 1, window, window + 1, 2 * window}) {
      EXPECT_TRUE(same_bits(TinyRunner(tiny, {.page_tokens = 16}, {.chunk = chunk}).logits(tokens),
                            expected))
          << "chunks of " << chunk << " in a window of " << window;
    }
  }
}

TEST(Windows, HoldMemoryForTheWindowAndStillKnowTheirPositions) {
  const TinyCheckpoint tiny({.architecture = "gemma3", .window = 45});
  const std::vector<TokenId> tokens = random_tokens(708, 1);
  TinyRunner runner(tiny, {}, {.chunk = 20});
  Sequence sequence(runner.pools);
  runner.logits(sequence, std::span(tokens).first(700));
  EXPECT_EQ(sequence.live().first_window_page, 20);
  EXPECT_EQ(runner.pools.window_pages.pages_made(), 3);
  EXPECT_TRUE(same_bits(runner.logits(sequence, std::span(tokens).last(8)),
                        rows(TinyRunner(tiny).logits(tokens), 700, 8)));
}

TEST(Windows, HideExactlyWhatLiesBeforeThem) {
  TinyRunner runner(TinyCheckpoint({.architecture = "gemma3", .layers = 1}));
  std::vector<TokenId> tokens = random_tokens(20, 1);
  const std::vector<float> before = runner.logits(tokens);
  tokens[3] = token_at((index_of(tokens[3]) + 1) % kTinyVocabulary);
  const std::vector<float> after = runner.logits(tokens);
  for (size_t row = 0; row < 20; ++row) {
    EXPECT_EQ(same_bits(rows(before, row, 1), rows(after, row, 1)), row < 3 || row >= 3 + 8) << row;
  }
}

// Rotary attention depends only on distances, so an offset moves the roundings and nothing more.
TEST(Forward, ARotaryPositionIsApartFromTheIndexThatDecidesWhatIsSeen) {
  TinyRunner runner(TinyCheckpoint({.architecture = "gemma3"}), {.kv = KvType::kF32});
  const std::vector<TokenId> tokens = random_tokens(20, 1);
  const std::vector<float> plain = runner.logits(tokens);
  Sequence sequence(runner.pools);
  const Span span = {
      .sequence = &sequence, .tokens = tokens, .logit_rows = 20, .rotary_offset = 100};
  std::vector<float> offset;
  runner.runner.forward({&span, 1}, [&](const LogitsRow& row) {
    offset.insert(offset.end(), row.values.begin(), row.values.end());
  });
  EXPECT_EQ(sequence.end(), Position{20});
  EXPECT_FALSE(same_bits(offset, plain));
  for (size_t i = 0; i < plain.size(); ++i) ASSERT_NEAR(offset[i], plain[i], 1e-3);
}

TEST(Forward, OnlyTheSpanThatAsksGetsHiddenStatesAndNoLogitMoves) {
  TinyRunner runner{TinyCheckpoint()};
  const std::vector<TokenId> tokens = random_tokens(5, 1);
  Sequence sequences[] = {Sequence(runner.pools), Sequence(runner.pools), Sequence(runner.pools)};
  HiddenStates both = {{1, 0}};
  const Span step[] = {
      {.sequence = &sequences[0], .tokens = std::span(tokens).first(2)},
      {.sequence = &sequences[1], .tokens = tokens, .logit_rows = 1, .hidden = &both}};
  std::vector<float> last;
  runner.runner.forward(
      step, [&](const LogitsRow& row) { last.assign(row.values.begin(), row.values.end()); });
  EXPECT_TRUE(same_bits(last, rows(runner.logits(tokens), 4, 1)));

  HiddenStates first = {{0}};
  const Span alone = {.sequence = &sequences[2], .tokens = tokens, .hidden = &first};
  runner.runner.forward({&alone, 1}, [](const LogitsRow&) {});
  const size_t width = runner.model.width;
  ASSERT_EQ(both.values.size(), 5 * 2 * width);
  for (size_t row = 0; row < 5; ++row)
    EXPECT_TRUE(same_bits({&both.values[(2 * row + 1) * width], width},
                          {&first.values[row * width], width}));
}

TEST(Forward, ARecurrentModelCannotSkip) {
  TinyRunner runner(TinyCheckpoint({.architecture = "qwen35"}));
  Sequence earlier(runner.pools);
  runner.logits(earlier, random_tokens(64, 1));
  Sequence sequence(runner.pools);
  sequence.share_pages(earlier.pages(), earlier.stored());
  EXPECT_THROW(sequence.skip_to(Position{64}), std::logic_error);
  EXPECT_THROW(sequence.begin_span(Position{64}, 1), std::logic_error);
}

TEST(Forward, PagesAreTakenAsTokensArriveAndGivenBack) {
  TinyRunner runner{TinyCheckpoint()};
  EXPECT_EQ(runner.pools.pages.pages_made(), 0);
  {
    Sequence sequence(runner.pools);
    runner.logits(sequence, random_tokens(2 * kDefaultPageTokens + 1, 1));
    EXPECT_EQ(runner.pools.pages.pages_in_use(), 3);
  }
  EXPECT_EQ(runner.pools.pages.pages_in_use(), 0);
}

TEST(Forward, ASpanThatSkipsOrRepeatsAPositionIsStopped) {
  TinyRunner runner{TinyCheckpoint()};
  const std::vector<TokenId> tokens = random_tokens(4, 1);
  Sequence sequence(runner.pools);
  runner.logits(sequence, tokens);
  for (const size_t start : {3, 5}) {
    const Span span = {&sequence, Position{start}, tokens};
    EXPECT_THROW(runner.runner.forward({&span, 1}, [](const LogitsRow&) {}), std::logic_error);
  }
  EXPECT_EQ(sequence.end(), Position{4});
}

TEST(Forward, AnUnknownTokenIsRefusedBeforeAnythingChanges) {
  TinyRunner runner{TinyCheckpoint()};
  Sequence sequence(runner.pools);
  for (const int id : {-1, 70}) {
    const TokenId tokens[] = {token_at(3), static_cast<TokenId>(id)};
    EXPECT_TRUE(
        raises(ErrorKind::kInvalidArgument, "0 to 69", [&] { runner.logits(sequence, tokens); }));
  }
  EXPECT_EQ(sequence.end(), Position{0});
}

}  // namespace
}  // namespace lockstep
