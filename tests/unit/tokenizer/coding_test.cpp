// Encoding and decoding: literal text, streams, bad text and limits.

#include <gtest/gtest.h>

#include <thread>

#include "support/errors.h"
#include "text/tokenizer/tokenizer_limits.h"
#include "unit/tokenizer/tiny_tokenizers.h"

namespace lockstep {
namespace {

constexpr std::string_view kSentencePieceDecoder = R"(
  "decoder": {"type": "Sequence", "decoders": [
    {"type": "Replace", "pattern": {"String": "▁"}, "content": " "}, {"type": "ByteFallback"},
    {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},)";

std::string cut(const Tokenizer& tokenizer, std::string text, std::vector<ByteRange> literal = {}) {
  return spelt(tokenizer, tokenizer.encode(MarkedText{std::move(text), std::move(literal)}));
}

// What each token and then finish() gives, with a bar after each token.
std::string streamed(const Tokenizer& tokenizer, std::initializer_list<int> tokens,
                     bool at_start = true) {
  StreamDecoder stream(tokenizer, true, at_start);
  std::string text;
  for (const TokenId token : ids(tokens)) text += stream.push(token) + "|";
  return text + stream.finish();
}

TEST(Encode, MergesByRankAndThenFromTheLeft) {
  const Tokenizer tokenizer = tiny_tokenizer();
  EXPECT_EQ(cut(tokenizer, "aab"), "a|ab|");
  EXPECT_EQ(cut(tokenizer, "aaa"), "aa|a|");
  EXPECT_EQ(cut(tokenizer, "aé"), "a|<0xC3>|<0xA9>|");
  EXPECT_TRUE(tokenizer.encode(std::string_view()).empty());
}

TEST(Encode, KeepsASpecialTokenAsTextWhereItOverlapsALiteralRange) {
  const Tokenizer tokenizer = tiny_tokenizer();
  EXPECT_EQ(cut(tokenizer, "<s><s><s>", {{3, 6}}), "<s>|<s|>|<s>|");
  EXPECT_EQ(cut(tokenizer, "<s>", {{0, 1}}), "<s|>|");
  EXPECT_EQ(cut(tokenizer, "<s>", {{2, 3}}), "<s|>|");
  EXPECT_EQ(cut(tokenizer, "a<s>a", {{0, 1}, {4, 5}}), "a|<s>|a|");
}

TEST(Encode, LiteralRangesChangeNothingElse) {
  EXPECT_EQ(cut(tiny_tokenizer(), "ab<b>ab", {{1, 6}}), "ab|<b>|ab|");
}

TEST(Encode, LiteralTextIsNoSpecialTokenEvenAsAWholeWord) {
  const Tokenizer tokenizer = tokenizer_from_json(
      R"({"added_tokens": [{"content": "ab", "special": true}],
          "model": {"ignore_merges": true, "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": []}})",
      "");
  EXPECT_EQ(cut(tokenizer, "ab", {{0, 2}}), "a|b|");
}

TEST(Encode, LiteralRangesFollowTheirTextThroughTheNormaliser) {
  const Tokenizer tokenizer = tiny_tokenizer(R"(
    "added_tokens": [{"content": "<s>", "special": true, "normalized": true}],
    "normalizer": {"type": "Sequence", "normalizers": [
      {"type": "Strip", "strip_left": true, "strip_right": true}, {"type": "NFKC"},
      {"type": "Lowercase"}, {"type": "Replace", "pattern": {"String": "b"}, "content": "aa"}]},)");
  EXPECT_EQ(cut(tokenizer, "  b<S>＜s＞<s>"), "aa|<s>|<s>|<s>|");
  EXPECT_EQ(cut(tokenizer, "  b<S>＜s＞<s>", {{6, 13}}), "aa|<s>|<s|>|<s>|");
}

TEST(Encode, ReplacesEmptyMatchesAtBothEnds) {
  const Tokenizer tokenizer = tiny_tokenizer(
      R"("normalizer": {"type": "Replace", "pattern": {"Regex": "a*"}, "content": "s"},)");
  EXPECT_EQ(cut(tokenizer, "baab"), "s|b|s|b|s|");
}

TEST(Encode, NamesTheOffsetOfInvalidUtf8) {
  const Tokenizer tokenizer = tiny_tokenizer();
  for (const std::string bad : {"\x80", "\xC0\xAF", "\xC3", "\xE0\x80\x80", "\xED\xA0\x80",
                                "\xF0\x9F\x98", "\xF4\x90\x80\x80", "\xFF"}) {
    EXPECT_TRUE(raises(ErrorKind::kInvalidArgument, "at offset 3",
                       [&] { (void)tokenizer.encode("aé" + bad); }));
  }
}

TEST(Encode, RefusesLiteralRangesThatAreOutOfOrderOrPastTheEnd) {
  const Tokenizer tokenizer = tiny_tokenizer();
  EXPECT_TRUE(raises(ErrorKind::kInvalidArgument, "from 0 to 1", [&] {
    cut(tokenizer, "aa", {{1, 2}, {0, 1}});
  }));
  EXPECT_TRUE(raises(ErrorKind::kInvalidArgument, "from 1 to 3", [&] {
    cut(tokenizer, "aa", {{1, 3}});
  }));
}

TEST(Encode, RefusesTextPastTheLimit) {
  const std::string text(kMaxTextBytes + 1, 'a');
  EXPECT_TRUE(raises(ErrorKind::kLimit, "limit", [&] { (void)tiny_tokenizer().encode(text); }));
}

TEST(Encode, StopsANormaliserThatGrowsTheTextWithoutBound) {
  const Tokenizer tokenizer = tiny_tokenizer(
      R"("normalizer": {"type": "Replace", "pattern": {"String": "a"}, "content": ")" +
      std::string(100, 'b') + "\"},");
  EXPECT_TRUE(raises(ErrorKind::kLimit, "grows", [&] { cut(tokenizer, "aaaa"); }));
}

TEST(Encode, StopsRunawayBacktracking) {
  const Tokenizer tokenizer = tiny_tokenizer(split_stage("(a|aa)+$"));
  EXPECT_TRUE(
      raises(ErrorKind::kLimit, "too costly", [&] { cut(tokenizer, std::string(90, 'a') + "b"); }));
}

TEST(Encode, MatchesAGroupThatRepeatsBeyondTheCompiledMatchersStack) {
  const Tokenizer tokenizer = tiny_tokenizer(split_stage("(?:a|b)+"));
  EXPECT_EQ(tokenizer.encode(std::string(20'000, 'a')), std::vector(10'000, TokenId{4}));
}

TEST(Encode, ThreadsShareATokenizer) {
  const Tokenizer tokenizer = tiny_tokenizer(split_stage("\\\\s+"));
  std::string text;
  for (int i = 0; i < 2000; ++i) text += "aab <s>é";
  std::vector<TokenId> other;
  std::thread thread([&] { other = tokenizer.encode(text); });
  const std::vector<TokenId> own = tokenizer.encode(text);
  thread.join();
  EXPECT_EQ(own.size(), 12'000u);
  EXPECT_EQ(own, other);
}

TEST(Decode, SkipsSpecialTokensOnRequestAndIdsPastTheVocabularyAlways) {
  const Tokenizer tokenizer = tiny_tokenizer();
  EXPECT_EQ(tokenizer.decode(ids({0, 1, 17, 18, -1, 16}), false), "<s>a<b></s>");
  EXPECT_EQ(tokenizer.decode(ids({0, 1, 17, 18, -1, 16}), true), "a<b>");
  EXPECT_EQ(tokenizer.spelling(TokenId{18}), "");
  EXPECT_FALSE(tokenizer.is_special(TokenId{-1}));
}

TEST(StreamDecoder, HoldsACharacterBackUntilItIsWhole) {
  const Tokenizer tokenizer = tiny_tokenizer(R"("decoder": {"type": "ByteLevel"},)");
  EXPECT_EQ(streamed(tokenizer, {1, 14, 15, 1}), "a||é|a|");
  EXPECT_EQ(streamed(tokenizer, {14, 1, 15, 14}), "|\uFFFDa|\uFFFD||\uFFFD");
}

TEST(StreamDecoder, JudgesARunOfByteTokensAsAWhole) {
  const Tokenizer tokenizer = tiny_tokenizer(kSentencePieceDecoder);
  EXPECT_EQ(streamed(tokenizer, {12, 13, 1}), "||éa|");
  EXPECT_EQ(streamed(tokenizer, {12, 13, 12}), "|||\uFFFD\uFFFD\uFFFD");
}

TEST(StreamDecoder, DropsTheLeadingSpaceOnlyAtTheStartOfAText) {
  for (const std::string_view decoder :
       {kSentencePieceDecoder, {R"("decoder": {"type": "Metaspace", "replacement": "▁"},)"}}) {
    const Tokenizer tokenizer = tiny_tokenizer(decoder);
    EXPECT_EQ(streamed(tokenizer, {0, 11, 11}), "|a| a|");
    EXPECT_EQ(streamed(tokenizer, {0, 11, 11}, false), "| a| a|");
  }
}

TEST(StreamDecoder, HoldsBackWhatMayBeStrippedFromTheEnd) {
  const Tokenizer tokenizer = tiny_tokenizer(R"("decoder": {"type": "Sequence", "decoders": [
    {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 0, "stop": 1}]},)");
  EXPECT_EQ(streamed(tokenizer, {1, 9, 1, 9, 9}), "a|| a|| |");
}

TEST(StreamDecoder, OutlivesAMoveOfItsTokenizer) {
  Tokenizer tokenizer = tiny_tokenizer();
  StreamDecoder stream(tokenizer, false, true);
  const Tokenizer moved = std::move(tokenizer);
  EXPECT_EQ(stream.push(TokenId{3}), "ab");
}

}  // namespace
}  // namespace lockstep
