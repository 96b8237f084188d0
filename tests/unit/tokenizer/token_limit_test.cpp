// Encoding that stops early, at a limit on tokens or when it is cancelled.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <optional>
#include <random>

#include "base/cancellation.h"
#include "unit/tokenizer/tiny_tokenizers.h"

namespace lockstep {
namespace {

// The tokens that encoding knew of when it stopped, which measures how far it had read.
std::optional<size_t> stopped_at(const Tokenizer& tokenizer, std::string_view text,
                                 TokenLimit limit) {
  try {
    static_cast<void>(tokenizer.encode(text, limit));
    return std::nullopt;
  } catch (const TooManyTokens& error) {
    return error.at_least;
  }
}

template <size_t Count>
std::string_view one_of(std::mt19937& random, const std::array<std::string_view, Count>& choices) {
  return choices[random() % Count];
}

// Its stages may delete or shrink text, and "z" is unknown: it is dropped, or fused, or a token.
Tokenizer random_tokenizer(std::mt19937& random) {
  constexpr auto kNormalizers = std::to_array<std::string_view>(
      {"null", R"({"type": "NFKC"})",
       R"({"type": "Strip", "strip_left": true, "strip_right": true})",
       R"({"type": "Replace", "pattern": {"Regex": "b+"}, "content": ""})"});
  constexpr auto kPreTokenizers = std::to_array<std::string_view>(
      {"null", R"({"type": "WhitespaceSplit"})", R"({"type": "Metaspace", "replacement": "▁"})"});
  constexpr auto kModels = std::to_array<std::string_view>(
      {"", R"("unk_token": "<unk>",)", R"("unk_token": "<unk>", "fuse_unk": true,)",
       R"("byte_fallback": true,)", R"("ignore_merges": true,)"});
  std::vector<std::string> spellings = {"a", "b", " ", "▁", "<unk>", "<0xC3>", "<0xA9>"};
  std::string merges;
  for (int i = 0; i < 40; ++i) {
    const std::string left = spellings[random() % spellings.size()];
    const std::string right = random() % 2 == 0 ? left : spellings[random() % spellings.size()];
    if (left.size() + right.size() > 64 || std::ranges::count(spellings, left + right) > 0)
      continue;
    merges += fmt::format(R"({}["{}", "{}"])", merges.empty() ? "" : ",", left, right);
    spellings.push_back(left + right);
  }
  std::string vocabulary = R"("<s>": 0)";
  for (size_t i = 0; i < spellings.size(); ++i)
    vocabulary += fmt::format(R"(, "{}": {})", spellings[i], i + 1);
  const std::string_view normalizer = one_of(random, kNormalizers);
  const std::string_view pre_tokenizer = one_of(random, kPreTokenizers);
  return tokenizer_from_json(
      fmt::format(R"({{"added_tokens": [{{"id": 0, "content": "<s>", "special": true,
                                          "lstrip": true, "rstrip": true}}],
                       "normalizer": {}, "pre_tokenizer": {},
                       "model": {{"type": "BPE", {} "vocab": {{{}}}, "merges": [{}]}}}})",
                  normalizer, pre_tokenizer, one_of(random, kModels), vocabulary, merges),
      "");
}

MarkedText random_text(std::mt19937& random) {
  constexpr auto kPieces =
      std::to_array<std::string_view>({"a", "b", "ab", " ", "z", "é", "e\u0301", "ａ", "<s>"});
  MarkedText text;
  for (size_t runs = random() % 8; runs > 0; --runs) {
    const size_t count = size_t{1} << (random() % 7);
    const std::string run = repeated(one_of(random, kPieces), count);
    if (random() % 4 == 0) {
      text.append_literal(run);
    } else {
      text.text += run;
    }
  }
  return text;
}

TEST(TokenLimit, ChangesNoTokenAndRefusesOnlyWhatDoesNotFit) {
  for (uint32_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937 random(seed);
    const Tokenizer tokenizer = random_tokenizer(random);
    for (int round = 0; round < 10; ++round) {
      const MarkedText text = random_text(random);
      const std::vector<TokenId> whole = tokenizer.encode(text);
      ASSERT_EQ(tokenizer.encode(text, {.tokens = whole.size()}), whole);
      ASSERT_EQ(tokenizer.encode(text, {.tokens = 0, .exact_bytes = text.text.size()}), whole);
      if (whole.empty()) continue;
      const TokenLimit limit = {random() % whole.size(), random() % 2 * (random() % 100)};
      try {
        ASSERT_EQ(tokenizer.encode(text, limit), whole);
        ASSERT_GT(limit.exact_bytes, 0);
      } catch (const TooManyTokens& error) {
        ASSERT_GT(error.at_least, limit.tokens);
        ASSERT_LE(error.at_least, whole.size());
      }
    }
  }
}

TEST(TokenLimit, RefusesAStartOnlyForTokensThatTheWholeTextHas) {
  size_t refusals = 0;
  for (uint32_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937 random(seed);
    const Tokenizer tokenizer = random_tokenizer(random);
    // Some of the tokenizers delete the filler, or the "<s>" that may follow takes it in.
    constexpr auto kFillers = std::to_array<std::string_view>({" ", "z", "b"});
    MarkedText start = random_text(random);
    start.text += "<s>" + random_text(random).text;
    start.text += repeated(one_of(random, kFillers), 4000 + random() % 1000);
    MarkedText whole = start;
    whole.text += random() % 2 == 0 ? "<s>" : "";
    EXPECT_NO_THROW(tokenizer.check_start(start, tokenizer.encode(whole).size()));
    try {
      tokenizer.check_start(start, 0);
    } catch (const TooManyTokens&) {
      ++refusals;
    }
  }
  EXPECT_GT(refusals, 20);
}

TEST(TokenLimit, StopsAtTheFirstTokenBeyondItInEveryShapeOfText) {
  const Tokenizer tokenizer = tiny_tokenizer(split_stage(" ?[ab]+"));
  for (const std::string_view piece : {" ab", "a", " ", "é", "<s>"})
    EXPECT_LE(stopped_at(tokenizer, repeated(piece, 5000), {100}).value_or(SIZE_MAX), 102) << piece;
}

TEST(TokenLimit, ReadsOnForTheExactBytes) {
  const Tokenizer tokenizer = tiny_tokenizer(split_stage("b"));
  const TokenLimit limit = {.tokens = 10, .exact_bytes = 1000};
  EXPECT_EQ(stopped_at(tokenizer, repeated("b", 1000), limit), std::nullopt);
  EXPECT_EQ(stopped_at(tokenizer, repeated("b", 5000), limit), 1001);
}

TEST(Encode, EndsWhenItIsCancelled) {
  const Tokenizer plain = tiny_tokenizer();
  const Tokenizer deleting = tiny_tokenizer(
      R"("normalizer": {"type": "Replace", "pattern": {"String": "b"}, "content": ""},)");
  std::stop_source source;
  const CancellationScope scope(source.get_token());
  EXPECT_EQ(plain.encode(repeated("a", 5000)).size(), 2500);
  source.request_stop();
  for (const std::string_view piece : {"a", "<s>", "b<s>"})
    EXPECT_THROW(static_cast<void>(plain.encode(repeated(piece, 5000))), Cancelled) << piece;
  EXPECT_THROW(static_cast<void>(deleting.encode(repeated("b", 5000))), Cancelled);
}

TEST(Decode, EndsWhenItIsCancelled) {
  const Tokenizer tokenizer = tiny_tokenizer();
  const std::vector<TokenId> tokens = tokenizer.encode(repeated("a", 5000));
  std::stop_source source;
  const CancellationScope scope(source.get_token());
  EXPECT_EQ(tokenizer.decode(tokens, false), repeated("a", 5000));
  source.request_stop();
  EXPECT_THROW(static_cast<void>(tokenizer.decode(tokens, false)), Cancelled);
}

}  // namespace
}  // namespace lockstep
