// Masks against trying each token in turn, and what a matcher promises between them.
#include <algorithm>
#include <optional>

#include "base/random.h"
#include "unit/grammar/grammar_helpers.h"

namespace lockstep {
namespace {

// Tokens of every group and of none, with some that are empty, repeated or part of a character.
std::vector<std::string> varied_tokens() {
  std::vector<std::string> tokens = single_bytes();
  tokens.insert(tokens.end(), {"", "ab", "ab", "\":", "\",", "\"}", "{\"", "\\n", "\\u00", "\n  ",
                               "</think>", "</", "a\xC3", "\xA9z", "\xE4\xB8", "\u2028", "true"});
  const std::vector<std::vector<std::string>> alphabets = {
      {"a", "b", "z"}, {"a", "B"}, {"0", "1", "9"}, {"é", "中", "😀"}, {"a", ".", "é", " ", "\""}};
  Random random(1);
  for (size_t i = 0; i < 250; ++i) {
    const std::vector<std::string>& alphabet = alphabets[i % alphabets.size()];
    std::string token = std::vector{"", "", " ", "A", " A"}[random.below(5)];
    for (size_t n = 1 + random.below(i % 7 == 0 ? 24 : 4); n > 0; --n)
      token += alphabet[random.below(alphabet.size())];
    tokens.push_back(token);
  }
  return tokens;
}

bool has_bit(std::span<const uint64_t> mask, size_t token) {
  return (mask[token / 64] >> (token % 64) & 1) != 0;
}

void expect_exact_masks(const SharedGrammar& grammar, const TokenIndex& tokens, uint64_t seed) {
  Random random(seed);
  GrammarMatcher matcher(grammar, tokens);
  std::string text;
  for (size_t step = 0; step < 12; ++step) {
    const std::span<const uint64_t> mask = matcher.allowed();
    std::vector<std::string_view> allowed;
    std::optional<GrammarMatcher> judge;
    for (size_t token = 0; token < tokens.size(); ++token) {
      if (!judge) {
        ASSERT_TRUE(judge.emplace(grammar, tokens).accept(text));
      }
      const std::string_view bytes = tokens.bytes(token_at(token));
      const bool fits = !bytes.empty() && judge->accept(bytes);
      ASSERT_EQ(has_bit(mask, token), fits) << "seed " << seed << ": " << text << " + " << bytes;
      if (!fits) continue;
      allowed.push_back(bytes);
      judge.reset();
    }
    ASSERT_EQ(matcher.can_continue(), !allowed.empty()) << text;
    ASSERT_TRUE(matcher.can_continue() || matcher.is_complete()) << text;
    if (allowed.empty()) return;
    text += allowed.emplace_back(allowed[random.below(allowed.size())]);
    ASSERT_TRUE(matcher.accept(allowed.back()));
  }
}

TEST(GrammarMatcher, MasksEqualTryingEachToken) {
  const TokenIndex tokens(varied_tokens());
  uint64_t seed = 0;
  for (
      const char* schema : {
          R"({"type": "string"})",
          R"({"type": "string", "minLength": 3, "maxLength": 22})",
          R"({"type": "string", "pattern": "^[A-Z]?[a-z]+( [a-z]{1,5})*$", "maxLength": 25})",
          R"({"type": "string", "pattern": "^\\S+ .{2,6}$"})",
          R"({"type": "string", "pattern": "ab", "maxLength": 9})",
          R"({"type": "string", "format": "email"})",
          R"({"type": "array", "minItems": 3, "items": {"type": "integer", "maximum": 1900}})",
          R"({"type": "object", "properties": {"ab": {"enum": ["é中", true]}}, "minProperties": 1})",
      }) {
    SCOPED_TRACE(schema);
    expect_exact_masks(grammar_of(schema), tokens, ++seed);
  }
  expect_exact_masks(reply_grammar({.reasoning = ReasoningStart::kOpen}, {.schema_json = "{}"}),
                     tokens, ++seed);
}

TEST(GrammarMatcher, ForgettingStatesChangesNoMask) {
  const TokenIndex tokens(varied_tokens());
  const SharedGrammar grammar = grammar_of(R"({"items": {"items": {"maxLength": 1200}}})");
  GrammarMatcher matcher(grammar, tokens);
  std::string text = "[[\"";
  ASSERT_TRUE(matcher.accept(text));
  for (size_t length = 5; length <= 1200; length += 5) {
    matcher.allowed();
    ASSERT_TRUE(matcher.accept("abcde"));
    text += "abcde";
    if (length % 200 != 0 && length < 1180) continue;
    GrammarMatcher fresh(grammar, tokens);
    ASSERT_TRUE(fresh.accept(text));
    ASSERT_TRUE(std::ranges::equal(matcher.allowed(), fresh.allowed())) << length;
  }
  EXPECT_TRUE(matcher.accept("\"]]") && matcher.is_complete());
}

TEST(GrammarMatcher, ARefusedTextChangesNothing) {
  GrammarMatcher matcher(grammar_of(R"({"items": {"maxLength": 20000}})"), byte_tokens());
  ASSERT_TRUE(matcher.accept("[\""));
  EXPECT_FALSE(matcher.accept(repeated("a", 20001)));  // long enough to renumber the states
  GrammarMatcher moved = std::move(matcher);
  EXPECT_TRUE(moved.accept(repeated("a", 20000) + "\"]"));
  EXPECT_TRUE(moved.is_complete());
}

TEST(GrammarMatcher, ANumberMayEndOrGoOn) {
  GrammarMatcher matcher(grammar_of(R"({"type": "integer", "minimum": 1, "maximum": 12})"),
                         byte_tokens());
  EXPECT_FALSE(matcher.is_complete());
  EXPECT_TRUE(matcher.accept("1") && matcher.is_complete() && matcher.can_continue());
  EXPECT_TRUE(matcher.accept("2") && matcher.is_complete() && !matcher.can_continue());
}

TEST(TokenIndex, KeepsEachTokensBytes) {
  const TokenIndex tokens({"a", "", "\xFF"});
  EXPECT_EQ(tokens.size(), 3U);
  EXPECT_EQ(tokens.bytes(token_at(1)), "");
  EXPECT_EQ(tokens.bytes(token_at(2)), "\xFF");
  const TokenIndex none({});
  EXPECT_TRUE(GrammarMatcher(grammar_of("{}"), none).allowed().empty());
}

}  // namespace
}  // namespace lockstep
