// Reading tokenizers from JSON and GGUF: their settings, and what is refused.

#include <gtest/gtest.h>

#include <cmath>
#include <map>

#include "formats/metadata.h"
#include "support/errors.h"
#include "support/temp_folder.h"
#include "unit/tokenizer/tiny_tokenizers.h"

namespace lockstep {
namespace {

using enum ErrorKind;
using Integers = std::vector<int64_t>;
using Settings = std::map<std::string, Metadata::Value>;
using Texts = std::vector<std::string_view>;

testing::AssertionResult json_raises(ErrorKind kind, std::string_view part, std::string_view json) {
  return raises(kind, part, [&] { tokenizer_from_json(json, ""); });
}

testing::AssertionResult stage_raises(ErrorKind kind, std::string_view part,
                                      std::string_view stage) {
  return json_raises(kind, part, tiny_json(stage));
}

testing::AssertionResult model_raises(ErrorKind kind, std::string_view part,
                                      std::string_view members) {
  return json_raises(kind, part, fmt::format(R"({{"model": {{{}}}}})", members));
}

// `settings` lack their prefix, and take the place of those of a small byte-level vocabulary.
Tokenizer from_gguf(Settings settings) {
  settings.emplace("model", std::string("gpt2"));
  settings.emplace("pre", std::string("gpt-2"));
  settings.emplace("tokens", Texts{"<s>", "</s>", "<|im_end|>", "a", "b", "ab", "ba", "▁", "[P]"});
  settings.emplace("token_type", Integers{3, 3, 4, 1, 1, 1, 1, 1, 5});
  settings.emplace("merges", Texts{"a b", "b a"});
  Metadata metadata;
  for (auto& [name, value] : settings) metadata.insert("tokenizer.ggml." + name, std::move(value));
  return Tokenizer::from_gguf(metadata);
}

testing::AssertionResult gguf_raises(ErrorKind kind, std::string_view part, const char* name,
                                     const Metadata::Value& value) {
  return raises(kind, part, [&] { from_gguf({{name, value}}); });
}

Tokenizer from_scores(const std::vector<double>& scores) {
  return from_gguf({{"model", std::string("llama")}, {"scores", scores}});
}

TEST(TokenizerJson, TakesRolesAndPromptTokensFromTheConfig) {
  const Tokenizer tokenizer = tiny_tokenizer(
      "", R"({"bos_token": {"content": "<s>"}, "eos_token": "</s>", "add_bos_token": true})");
  EXPECT_EQ(tokenizer.size(), 18u);
  EXPECT_EQ(tokenizer.bos(), TokenId{0});
  EXPECT_EQ(tokenizer.end_tokens(), ids({16}));
  EXPECT_EQ(tokenizer.add_special_tokens(ids({1})), ids({0, 1}));
  EXPECT_EQ(tiny_tokenizer().eos(), std::nullopt);
}

TEST(TokenizerJson, ATemplateOverridesTheConfigsFlags) {
  const Tokenizer tokenizer = tiny_tokenizer(
      R"("post_processor": {"type": "TemplateProcessing", "single": [{"Sequence": {}}]},)",
      R"({"bos_token": "<s>", "add_bos_token": true})");
  EXPECT_EQ(tokenizer.add_special_tokens(ids({1})), ids({1}));
}

TEST(TokenizerJson, AddsTokensThatOnlyTheConfigLists) {
  const Tokenizer tokenizer = tiny_tokenizer(
      "", R"({"added_tokens_decoder": {"0": {"content": "<s>"}, "20": {"content": "<i>"}}})");
  EXPECT_EQ(tokenizer.encode("<i><s>"), ids({20, 0}));
  EXPECT_EQ(tokenizer.decode(ids({19, 20, 0}), true), "<i>");
}

TEST(TokenizerJson, AFolderFallsBackOnItsSpecialTokensMap) {
  const TempFolder folder;
  folder.write("tokenizer.json", tiny_json());
  folder.write("tokenizer_config.json", R"({"eos_token": "</s>", "model_max_length": 1e30})");
  folder.write("special_tokens_map.json", R"({"bos_token": "<s>", "eos_token": "<b>"})");
  const Tokenizer tokenizer = Tokenizer::from_folder(folder.path());
  EXPECT_EQ(tokenizer.bos(), TokenId{0});
  EXPECT_EQ(tokenizer.eos(), TokenId{16});
}

TEST(TokenizerJson, ErrorsInAFolderNameTheFile) {
  const TempFolder folder;
  const auto load = [&] { Tokenizer::from_folder(folder.path()); };
  EXPECT_TRUE(raises(kNotFound, "tokenizer.json", load));
  folder.write("tokenizer.model", "");
  EXPECT_TRUE(raises(kNotFound, "older format", load));
  folder.write("tokenizer.json", tiny_json());
  folder.write("tokenizer_config.json", R"({"bos_token": 1})");
  EXPECT_TRUE(raises(kCorrupt, "tokenizer_config.json: 'bos_token' should be a string", load));
}

TEST(TokenizerJson, EveryTruncationIsCorrupt) {
  const std::string json = tiny_json();
  for (size_t length = 0; length < json.size(); ++length) {
    EXPECT_TRUE(json_raises(kCorrupt, "expected JSON", json.substr(0, length))) << length;
  }
}

TEST(TokenizerJson, RefusesAnInconsistentModel) {
  EXPECT_TRUE(json_raises(kCorrupt, "should be an object", "[]"));
  EXPECT_TRUE(json_raises(kCorrupt, "'model' should be an object", "{}"));
  EXPECT_TRUE(model_raises(kCorrupt, "'merges' should be a list", R"("vocab": {})"));
  EXPECT_TRUE(model_raises(kCorrupt, "both have the id 0", R"("vocab": {"a": 0, "b": 0})"));
  EXPECT_TRUE(model_raises(kCorrupt, "negative", R"("vocab": {"a": -1})"));
  EXPECT_TRUE(model_raises(kCorrupt, "should be an integer", R"("vocab": {"a": [0]})"));
  EXPECT_TRUE(model_raises(kCorrupt, "a space between", R"("merges": ["ab"])"));
  EXPECT_TRUE(model_raises(kCorrupt, "merge 1 should be", R"("merges": ["a b", ["a"]])"));
  EXPECT_TRUE(model_raises(kCorrupt, "lacks", R"("vocab": {"a": 0}, "merges": ["a a"])"));
  EXPECT_TRUE(stage_raises(kCorrupt, "adds the id 18", R"("post_processor": {
    "type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "x"}}],
    "special_tokens": {"x": {"ids": [18]}}},)"));
}

TEST(TokenizerJson, RefusesWhatItDoesNotRunByName) {
  EXPECT_TRUE(model_raises(kUnsupported, "'WordLevel'", R"("vocab": {}, "type": "WordLevel")"));
  EXPECT_TRUE(model_raises(kUnsupported, "'dropout'", R"("dropout": 0.1)"));
  EXPECT_TRUE(model_raises(kUnsupported, "'end_of_word_suffix'", R"("end_of_word_suffix": "@")"));
  for (const char* stage : {"normalizer", "pre_tokenizer", "decoder", "post_processor"}) {
    EXPECT_TRUE(
        stage_raises(kUnsupported, "'Novel'", fmt::format(R"("{}": {{"type": "Novel"}},)", stage)));
  }
  EXPECT_TRUE(stage_raises(kUnsupported, "'ByteFallback' is not supported after Fuse", R"(
    "decoder": {"type": "Sequence", "decoders": [{"type": "Fuse"}, {"type": "ByteFallback"}]},)"));
  EXPECT_TRUE(stage_raises(kUnsupported, "repeated pre-tokenizer 'Metaspace'", R"(
    "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
      {"type": "Metaspace", "replacement": "_"}, {"type": "Metaspace", "replacement": "_"}]},)"));
}

TEST(TokenizerJson, RefusesPatternsThatWouldChangeTheirMeaning) {
  for (const char* expression :
       {"a{1,3}+", "a{2}?", "[a&&b]", "[a[^b]]", "[[:alpha:]]", "(?m:.)", "(*ANY)", "a\\\\Kb"}) {
    EXPECT_TRUE(stage_raises(kUnsupported, "in the pattern", split_stage(expression)))
        << expression;
  }
  EXPECT_TRUE(stage_raises(kCorrupt, "cannot use the pattern '(a'", split_stage("(a")));
}

TEST(TokenizerJson, HasLimitsOnSizeAndNesting) {
  EXPECT_TRUE(json_raises(kLimit, "nests", repeated("[", 100'000)));
  EXPECT_TRUE(model_raises(kLimit, "nests", R"("vocab": )" + repeated("[", 100'000)));
  EXPECT_TRUE(model_raises(kLimit, "limit", R"("vocab": {"a": 4000000000})"));
  EXPECT_TRUE(
      model_raises(kLimit, "5000 bytes", R"("vocab": {")" + repeated("a", 5000) + "\": 0}"));
  EXPECT_TRUE(stage_raises(kLimit, "600 bytes",
                           R"("added_tokens": [{"content": ")" + repeated("a", 600) + "\"}],"));
  EXPECT_TRUE(stage_raises(kLimit, "more normalizers",
                           R"("normalizer": {"type": "Sequence", "normalizers": [)" +
                               repeated(R"({"type": "NFC"},)", 65) + "null]},"));
}

TEST(TokenizerGguf, EndsAnAnswerAtNamedAndWellKnownTokens) {
  const Tokenizer tokenizer =
      from_gguf({{"eos_token_id", int64_t{1}}, {"eom_token_id", int64_t{0}}});
  EXPECT_EQ(tokenizer.end_tokens(), ids({0, 1, 2}));
  EXPECT_TRUE(tokenizer.is_special(TokenId{2}));
}

TEST(TokenizerGguf, EndsAnAnswerAtOllamasListedTokens) {
  EXPECT_EQ(from_gguf({{"eos_token_ids", Integers{-1, 1, 9}}}).end_tokens(), ids({1, 2}));
}

TEST(TokenizerGguf, GptOssEndsItsTurnButNotEachMessage) {
  const Texts tokens = {"<|end|>", "<|return|>", "<|call|>", "a", "b", "ab", "ba", "▁", "[P]"};
  const Integers types = {3, 3, 3, 1, 1, 1, 1, 1, 5};
  EXPECT_EQ(from_gguf({{"tokens", tokens}, {"token_type", types}}).end_tokens(), ids({1, 2}));
}

TEST(TokenizerGguf, NoTextSelectsPadding) {
  const Texts tokens = {"<s>", "[PAD]", "[PAD12]", "a", "b", "ab", "ba", "▁", "[P]"};
  EXPECT_EQ(from_gguf({{"tokens", tokens}}).encode("a[PAD12]"), ids({3}));
}

TEST(TokenizerGguf, InfersLlama3WhereTheNameSaysNothing) {
  const Texts tokens = {"<s>", "<|start_header_id|>", "<|eot_id|>", "a", "b", "ab", "ba", "aba",
                        "x"};
  const auto encode_as = [&](const char* name) {
    return from_gguf({{"tokens", tokens}, {"pre", std::string(name)}, {"bos_token_id", int64_t{0}}})
        .encode_prompt("aba");
  };
  EXPECT_EQ(encode_as(""), ids({0, 7}));
  EXPECT_EQ(encode_as("default"), ids({0, 7}));
  EXPECT_EQ(encode_as("gpt-2"), ids({5, 3}));
}

TEST(TokenizerGguf, Phi4sSpecialTokensTakeInSpaces) {
  const auto encode_with = [](size_t id, std::string_view spelling) {
    Texts tokens(id + 1, "Ġ");
    Integers types(id + 1, 1);
    tokens[id] = spelling;
    types[id] = 3;
    Metadata metadata;
    metadata.insert("general.architecture", std::string("phi3"));
    metadata.insert("tokenizer.ggml.model", std::string("gpt2"));
    metadata.insert("tokenizer.ggml.tokens", std::move(tokens));
    metadata.insert("tokenizer.ggml.token_type", std::move(types));
    metadata.insert("tokenizer.ggml.merges", Texts{});
    return Tokenizer::from_gguf(metadata).encode(fmt::format(" {} ", spelling));
  };
  EXPECT_EQ(encode_with(100266, "<|im_sep|>"), ids({100266}));
  EXPECT_EQ(encode_with(200021, "<|user|>"), ids({0, 200021}));
}

TEST(TokenizerGguf, PaddingDecodesToNothing) {
  EXPECT_EQ(from_gguf({}).decode(ids({3, 8, 4}), false), "ab");
}

TEST(TokenizerGguf, TheFileOverridesItsFamilysStartToken) {
  Settings settings = {{"pre", std::string("llama-bpe")}, {"bos_token_id", int64_t{0}}};
  EXPECT_EQ(from_gguf(settings).add_special_tokens(ids({3})), ids({0, 3}));
  settings.emplace("add_bos_token", false);
  EXPECT_EQ(from_gguf(settings).add_special_tokens(ids({3})), ids({3}));
}

TEST(TokenizerGguf, TheHighestScoreMergesFirstAndTiesGoLeft) {
  EXPECT_EQ(from_scores({0, 0, 0, 0, 0, -2, -1, 0, 0}).encode("aba"), ids({7, 3, 6}));
  EXPECT_EQ(from_scores({0, 0, 0, 0, 0, 2, -3, 0, 0}).encode("bab"), ids({7, 4, 5}));
  EXPECT_EQ(from_scores({1, 0, 0, 0, 0, 0.0, -0.0, 0, 0}).encode("bab"), ids({7, 6, 4}));
}

TEST(TokenizerGguf, RemovesExtraSpacesWhereTheFileAsks) {
  const Tokenizer tokenizer = from_gguf({{"model", std::string("llama")},
                                         {"scores", std::vector<double>(9)},
                                         {"remove_extra_whitespaces", true}});
  EXPECT_EQ(spelt(tokenizer, tokenizer.encode("  a   b  ")), "▁|a|▁|b|");
}

TEST(TokenizerGguf, RefusesUnknownKindsByName) {
  EXPECT_TRUE(gguf_raises(kUnsupported, "'rwkv'", "model", std::string("rwkv")));
  EXPECT_TRUE(gguf_raises(kUnsupported, "'qwen'", "pre", std::string("qwen")));
}

TEST(TokenizerGguf, RefusesInconsistentSettings) {
  EXPECT_TRUE(raises(kCorrupt, "ggml.model' is missing", [] { Tokenizer::from_gguf({}); }));
  EXPECT_TRUE(gguf_raises(kCorrupt, "missing or empty", "tokens", Texts{}));
  EXPECT_TRUE(gguf_raises(kCorrupt, "not valid UTF-8", "tokens", Texts(9, "\xFF")));
  EXPECT_TRUE(gguf_raises(kCorrupt, "2 items for 9 tokens", "token_type", Integers{1, 1}));
  EXPECT_TRUE(gguf_raises(kCorrupt, "unknown type 7", "token_type", Integers(9, 7)));
  EXPECT_TRUE(gguf_raises(kCorrupt, "is 9, but there are 9", "eos_token_id", int64_t{9}));
  EXPECT_TRUE(gguf_raises(kCorrupt, "lacks", "merges", Texts{"a a"}));
  EXPECT_TRUE(raises(kCorrupt, "1 items for 9", [] { from_scores({0}); }));
  EXPECT_TRUE(raises(kCorrupt, "not a number", [] { from_scores(std::vector<double>(9, NAN)); }));
}

}  // namespace
}  // namespace lockstep
