// WordPiece, Unigram and their files: where they stop early, and what is refused.

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <cstring>
#include <random>

#include "base/cancellation.h"
#include "formats/metadata.h"
#include "support/errors.h"
#include "support/temp_folder.h"
#include "text/tokenizer/stages/normalizer.h"
#include "unit/tokenizer/tiny_tokenizers.h"

namespace lockstep {
namespace {

using enum ErrorKind;

constexpr std::string_view kWordList = "[UNK]\n[CLS]\n[SEP]\na\n##a\nb\n##b\n中\n[\n]\nsep\n";

Tokenizer tiny_word_piece() { return tokenizer_from_word_list(kWordList, ""); }

// "z" is unknown, and "x" is known only before "y". `members` each end in a comma.
Tokenizer tiny_unigram(std::string_view members = R"("unk_id": 0,)") {
  return tokenizer_from_json(
      fmt::format(R"({{"added_tokens": [{{"content": "</s>", "special": true}}],
        "pre_tokenizer": {{"type": "Metaspace", "replacement": "▁"}},
        "model": {{"type": "Unigram", {} "vocab": [["<unk>", 0], ["</s>", 0], ["▁", -2], ["a", -3],
          ["aa", -4], ["b", -3], ["ab", -5], ["中", -6], ["xy", -4], ["<", -7], ["/", -7],
          ["s", -7], [">", -7], ["<0x7A>", -9]]}}}})",
                  members),
      "");
}

MarkedText all_literal(std::string_view text) {
  MarkedText marked;
  marked.append_literal(text);
  return marked;
}

size_t tokens_when_refused(const Tokenizer& tokenizer, const MarkedText& text, size_t limit) {
  try {
    static_cast<void>(tokenizer.encode(text, {limit}));
    return SIZE_MAX;
  } catch (const TooManyTokens& error) {
    return error.at_least;
  }
}

// A character map whose one key is "a", with the replacement that starts at `start`.
std::string map_of_a(uint32_t start, std::string_view replacements, uint32_t value_offset = 1) {
  std::array<uint32_t, 129> words{};
  words[0] = 128 * sizeof(uint32_t);
  words[1 + 'a'] = value_offset << 10 | 0x100 | 'a';
  words[1 + ('a' ^ 1)] = uint32_t{1} << 31 | start;
  std::string bytes(sizeof words, '\0');
  std::memcpy(bytes.data(), words.data(), sizeof words);
  return bytes.append(replacements).append(1, '\0');
}

TEST(Encoders, LiteralTextSpellsNoSpecialToken) {
  EXPECT_EQ(tiny_word_piece().encode("[SEP] z"), ids({2, 0}));
  EXPECT_EQ(tiny_word_piece().encode(all_literal("[SEP] z")), ids({8, 10, 9, 0}));
  EXPECT_EQ(tiny_unigram().encode("</s>"), ids({1}));
  EXPECT_EQ(tiny_unigram().encode(all_literal("</s>zz")), ids({2, 9, 10, 11, 12, 0}));
}

TEST(Encoders, LimitsAndStartsAgreeWithTheWholeText) {
  constexpr auto kRuns = std::to_array<std::string_view>(
      {"a", "b", "ab", " ", "z", "x", "xy", "中", "<unk>", "</s>", "[SEP]"});
  const std::array tokenizers = {tiny_word_piece(), tiny_unigram(), tiny_tokenizer(),
                                 tiny_unigram(R"("unk_id": 0, "byte_fallback": true,)")};
  for (uint32_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937 random(seed);
    const Tokenizer& tokenizer = tokenizers[seed % tokenizers.size()];
    MarkedText text;
    for (size_t runs = random() % 6; runs > 0; --runs) {
      const size_t count = size_t{1} << (random() % 6);
      text.text += repeated(kRuns[random() % kRuns.size()], count);
    }
    if (random() % 2 == 0) text = all_literal(text.text);
    std::vector<TokenId> whole = tokenizer.encode(text);
    ASSERT_EQ(tokenizer.encode(text, {whole.size()}), whole);
    ASSERT_EQ(tokenizer.encode_start(text, whole.size() + 1), whole);
    if (whole.empty()) continue;
    const size_t count = random() % whole.size();
    ASSERT_LE(tokens_when_refused(tokenizer, text, count), whole.size());
    whole.resize(count);
    ASSERT_EQ(tokenizer.encode_start(text, count), whole);
  }
}

TEST(Encoders, StopAtTheLimitInEveryShapeOfText) {
  for (const std::string_view piece : {"ab ", "中", "[SEP]"})
    EXPECT_LE(tokens_when_refused(tiny_word_piece(), {repeated(piece, 5000), {}}, 100), 102);
  for (const std::string_view piece : {"ab ", "a", " ", "中", "za"})
    EXPECT_LE(tokens_when_refused(tiny_unigram(), {repeated(piece, 5000), {}}, 100), 102) << piece;
  EXPECT_EQ(tiny_word_piece().encode(repeated("a", 5000), {1}), ids({0}));
  EXPECT_EQ(tiny_unigram().encode(repeated("z", 5000), {2}), ids({2, 0}));
}

TEST(Encoders, AStartStopsInsideAWord) {
  // Without an unknown token, reading as far as the "z" is an error.
  const Tokenizer tokenizer = tiny_unigram("");
  const MarkedText text = all_literal("中中中中z");
  EXPECT_TRUE(raises(kInvalidArgument, "cannot spell 'z'",
                     [&] { static_cast<void>(tokenizer.encode(text)); }));
  EXPECT_EQ(tokenizer.encode_start(text, 3), ids({2, 7, 7}));
}

TEST(Encoders, EndWhenTheyAreCancelled) {
  const std::array tokenizers = {tiny_word_piece(), tiny_unigram()};
  std::stop_source source;
  const CancellationScope scope(source.get_token());
  source.request_stop();
  for (const Tokenizer& tokenizer : tokenizers) {
    for (const std::string_view piece : {"a", " ", "\x01"})
      EXPECT_THROW(static_cast<void>(tokenizer.encode(repeated(piece, 5000))), Cancelled);
  }
}

TEST(Encoders, RefuseAnInconsistentModel) {
  const auto is_corrupt = [](std::string_view part, std::string_view members) {
    return raises(kCorrupt, part,
                  [&] { tokenizer_from_json(fmt::format(R"({{"model": {{{}}}}})", members), ""); });
  };
  EXPECT_TRUE(is_corrupt("'[UNK]' is not in", R"("type": "WordPiece", "vocab": {"a": 0})"));
  EXPECT_TRUE(is_corrupt("token 1 should be a list", R"("vocab": [["a", 0], ["b", "c"]])"));
  EXPECT_TRUE(is_corrupt("'unk_id' is 1, but there are 1", R"("vocab": [["a", 0]], "unk_id": 1)"));
  EXPECT_TRUE(is_corrupt("with their scores", R"("type": "Unigram", "vocab": {"a": 0})"));
}

TEST(Encoders, RefuseAnInconsistentGguf) {
  const auto is_corrupt = [](std::string_view part, const char* model, const char* name,
                             const Metadata::Value& value) {
    Metadata metadata;
    metadata.insert("tokenizer.ggml.model", std::string(model));
    metadata.insert("tokenizer.ggml.tokens", std::vector<std::string_view>{"a", "b"});
    metadata.insert(fmt::format("tokenizer.ggml.{}", name), value);
    return raises(kCorrupt, part, [&] { Tokenizer::from_gguf(metadata); });
  };
  EXPECT_TRUE(is_corrupt("needs an unknown token", "bert", "add_bos_token", true));
  EXPECT_TRUE(is_corrupt("1 items for 2 tokens", "t5", "scores", std::vector<double>{0}));
  EXPECT_TRUE(is_corrupt("should be finite", "t5", "scores", std::vector<double>{0, NAN}));
  EXPECT_TRUE(is_corrupt("holds 256", "t5", "precompiled_charsmap", std::vector<int64_t>{256}));
}

TEST(Normalizer, CutsATextOnlyWhereThePartsNormaliseAlike) {
  Normalizer bert;
  bert.add_bert_steps({});
  EXPECT_EQ(bert.find_cut("éa b", 1), 3);
  EXPECT_EQ(bert.find_cut("a 中文", 3), 5);
  const Normalizer mapping{{CharacterMap(map_of_a(0, "b"))}};
  EXPECT_EQ(mapping.find_cut("中\u0600 a \u0301 b", 0), 10);
  const Normalizer stripping{{Normalizer::Strip{true, true}}};
  EXPECT_EQ(stripping.find_cut("a b", 0), 3);
}

TEST(CharacterMap, ReplacesAShortClusterWhole) {
  const Normalizer normalizer{{CharacterMap(map_of_a(1, "-é"))}};
  EXPECT_EQ(normalizer.apply({{"ab a\u0301 a\u20d7\u0301 ü", {}}}).text, "éb é é\u20d7\u0301 ü");
}

TEST(CharacterMap, RefusesDamage) {
  const auto is_corrupt = [](std::string_view part, std::string_view bytes) {
    return raises(kCorrupt, part, [&] { static_cast<void>(CharacterMap(bytes)); });
  };
  const std::string whole = map_of_a(0, "b");
  for (size_t length = 0; length < whole.size(); ++length)
    EXPECT_TRUE(is_corrupt("character map", whole.substr(0, length))) << length;
  EXPECT_TRUE(is_corrupt("should be UTF-8", map_of_a(0, "\xFF")));
  EXPECT_TRUE(is_corrupt("no replacement", map_of_a(2, "b")));
  EXPECT_TRUE(is_corrupt("no replacement", map_of_a(1, "é")));
  EXPECT_TRUE(is_corrupt("no replacement", map_of_a(0, "b", 4096)));
  EXPECT_TRUE(raises(kCorrupt, "not valid base64", [] {
    tiny_tokenizer(R"("normalizer": {"type": "Precompiled", "precompiled_charsmap": "?"},)");
  }));
}

TEST(Frame, RefusesAnOddPairTemplateOnlyWhenItIsUsed) {
  const auto refuses = [](std::string_view part, std::string_view pair) {
    const Tokenizer tokenizer =
        tiny_tokenizer(fmt::format(R"("post_processor": {{"type": "TemplateProcessing",
                       "single": [{{"Sequence": {{"id": "A"}}}}], "pair": [{}]}},)",
                                   pair));
    EXPECT_EQ(tokenizer.frame(ids({1})).tokens, ids({1}));
    return raises(kUnsupported, part, [&] { static_cast<void>(tokenizer.frame({}, {})); });
  };
  EXPECT_TRUE(refuses("second text once", R"({"Sequence": {"id": "A"}})"));
  EXPECT_TRUE(refuses("0 after 1",
                      R"({"Sequence": {"id": "A", "type_id": 1}}, {"Sequence": {"id": "B"}})"));
}

TEST(WordList, MayBeSavedOnAnySystem) {
  for (const std::string_view end : {"\n", "\r\n", "\r", " \n"}) {
    const TempFolder folder;
    folder.write("vocab.txt", fmt::format("\uFEFF[UNK]{0}[CLS]{0}[SEP]{0}{0}a{0}##b{0}{0}", end));
    const Tokenizer tokenizer = Tokenizer::from_folder(folder.path());
    EXPECT_EQ(tokenizer.size(), 6);
    EXPECT_EQ(tokenizer.frame(tokenizer.encode("Ab c")).tokens, ids({1, 4, 5, 0, 2}));
  }
}

TEST(WordList, RefusesWhatIsNotBerts) {
  const auto refuses = [](ErrorKind kind, std::string_view part, std::string_view list,
                          std::string_view config) {
    return raises(kind, part, [&] { tokenizer_from_word_list(list, config); });
  };
  EXPECT_TRUE(refuses(kCorrupt, "vocab.txt: line 2 is not valid UTF-8", "a\n\xE9\n", ""));
  EXPECT_TRUE(refuses(kCorrupt, "no line is the unk_token '[UNK]'", "", ""));
  EXPECT_TRUE(refuses(kCorrupt, "sep_token '</s>'", kWordList, R"({"sep_token": "</s>"})"));
  EXPECT_TRUE(refuses(kCorrupt, "should have the id 11, but has 12", kWordList,
                      R"({"added_tokens_decoder": {"12": {"content": "new"}}})"));
  EXPECT_TRUE(refuses(kUnsupported, "'BertJapaneseTokenizer'", kWordList,
                      R"({"tokenizer_class": "BertJapaneseTokenizer"})"));
}

}  // namespace
}  // namespace lockstep
