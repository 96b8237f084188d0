// Any bytes, as ids, decode to valid UTF-8. As text they are refused for their encoding, or else
// come back unchanged and, when literal, hold no special token. Under WordPiece and Unigram,
// stopping early changes no token.

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>

#include "base/encoding/utf8.h"
#include "base/error.h"
#include "support/tokenizer_texts.h"
#include "text/tokenizer/stages/byte_alphabet.h"
#include "text/tokenizer/unicode.h"

namespace lockstep {
namespace {

constexpr std::string_view kLosslessStages = R"(
  "added_tokens": [{"content": "<s>", "special": true}, {"content": "<b>"}],
  "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
  "decoder": {"type": "ByteLevel"})";

constexpr std::string_view kLossyStages = R"(
  "added_tokens": [
    {"content": "<s>", "special": true, "normalized": true, "lstrip": true, "rstrip": true},
    {"content": "ab", "single_word": true, "normalized": false}, {"content": "  ", "rstrip": true}],
  "normalizer": {"type": "Sequence", "normalizers": [
    {"type": "NFKC"}, {"type": "Lowercase"},
    {"type": "Strip", "strip_left": true, "strip_right": true}]},
  "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
    {"type": "Punctuation", "behavior": "Contiguous"}, {"type": "Metaspace", "replacement": "▁"}]},
  "decoder": {"type": "Sequence", "decoders": [
    {"type": "ByteFallback"}, {"type": "Metaspace", "replacement": "▁"}, {"type": "Fuse"},
    {"type": "Strip", "content": " ", "start": 1, "stop": 2}]})";

constexpr std::string_view kUnigramJson = R"({
  "added_tokens": [{"content": "<s>", "special": true}],
  "normalizer": {"type": "Sequence", "normalizers": [{"type": "Nmt"}, {"type": "StripAccents"}]},
  "pre_tokenizer": {"type": "Metaspace", "replacement": "▁"},
  "model": {"unk_id": 0, "byte_fallback": true, "vocab": [["?!", 0], ["<s>", 0], ["▁", -1],
    ["a", -2], ["aa", -3], ["bc", -3], ["?", -4], ["é", -4], ["<0x62>", -9]]}})";

// The first 256 tokens are the bytes, each as `spell` writes it.
Tokenizer make_tokenizer(std::string_view stages, std::string (*spell)(uint8_t)) {
  std::string vocabulary;
  for (int byte = 0; byte < 256; ++byte) {
    const std::string spelling = spell(byte);
    const char* escape = spelling == "\"" || spelling == "\\" ? "\\" : "";
    vocabulary += fmt::format(R"("{}{}": {},)", escape, spelling, byte);
  }
  const std::string json = fmt::format(
      R"({{{}, "model": {{"byte_fallback": true, "merges": ["a a", "a b", "aa aa"],
           "vocab": {{{} "aa": 256, "ab": 257, "aaaa": 258}}}}}})",
      stages, vocabulary);
  return tokenizer_from_json(json, "");
}

std::string as_stand_in(uint8_t byte) { return to_stand_ins(std::string(1, byte)); }

std::string as_letter_or_byte_token(uint8_t byte) {
  return byte >= 'a' && byte <= 'z' ? std::string(1, byte) : to_byte_token(byte);
}

void check(const Tokenizer& tokenizer, bool is_lossless, const std::string& bytes) {
  StreamDecoder stream(tokenizer, false, true);
  for (const uint8_t byte : bytes) LOCKSTEP_CHECK(is_utf8(stream.push(token_at(byte))));
  LOCKSTEP_CHECK(is_utf8(stream.finish()));
  try {
    const std::string text = tokenizer.decode(tokenizer.encode(bytes), false);
    LOCKSTEP_CHECK(!is_lossless || text == bytes);
    const std::vector<TokenId> literal = tokenizer.encode(MarkedText{bytes, {{0, bytes.size()}}});
    LOCKSTEP_CHECK(std::none_of(literal.begin(), literal.end(),
                                [&](TokenId token) { return tokenizer.is_special(token); }));
  } catch (const Error& error) {
    LOCKSTEP_CHECK(error.kind() == ErrorKind::kInvalidArgument && !is_utf8(bytes));
  }
}

void check_stopping(const Tokenizer& tokenizer, const std::string& bytes) {
  if (!is_utf8(bytes)) return;
  const MarkedText text{bytes, {{0, bytes.size()}}};
  std::vector<TokenId> tokens = tokenizer.encode(text);
  LOCKSTEP_CHECK(tokenizer.encode(text, {tokens.size()}) == tokens);
  tokens.resize(tokens.size() / 2);
  LOCKSTEP_CHECK(tokenizer.encode_start(text, tokens.size()) == tokens);
}

}  // namespace
}  // namespace lockstep

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace lockstep;
  static const Tokenizer lossless = make_tokenizer(kLosslessStages, as_stand_in);
  static const Tokenizer lossy = make_tokenizer(kLossyStages, as_letter_or_byte_token);
  static const Tokenizer unigram = tokenizer_from_json(kUnigramJson, "");
  static const Tokenizer word_piece =
      tokenizer_from_word_list("[UNK]\n[CLS]\n[SEP]\na\n##a\n##ab\ne\n.", "");
  if (size == 0) return 0;
  const std::string bytes(data, data + size);
  check(lossless, true, bytes);
  check(lossy, false, bytes);
  check_stopping(unigram, bytes);
  check_stopping(word_piece, bytes);
  return 0;
}
