// Text to token ids and back, for BPE, WordPiece and Unigram vocabularies.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/types.h"
#include "text/marked_text.h"
#include "text/tokenizer/stages/decoder.h"
#include "text/tokenizer/token_limit.h"

namespace lockstep {

class Metadata;
struct TokenizerParts;

// A text or a pair of texts as an encoder reads it, with the special tokens around them.
struct FramedTokens {
  std::vector<TokenId> tokens;
  size_t
      second_type_start;  // tokens from that index on have token type 1; tokens.size() if none has
};

// Threads may share it, as long as they call only its const functions.
class Tokenizer {
 public:
  // Reads tokenizer.json, with tokenizer_config.json and special_tokens_map.json where present.
  // Without tokenizer.json, it reads BERT's vocab.txt.
  static Tokenizer from_folder(const std::filesystem::path& folder);
  // Copies what it needs, so the file may be unmapped afterwards.
  static Tokenizer from_gguf(const Metadata& metadata);

  explicit Tokenizer(TokenizerParts parts);
  Tokenizer(Tokenizer&&) noexcept;
  Tokenizer& operator=(Tokenizer&&) noexcept;
  ~Tokenizer();

  // Recognises the spellings of special tokens, and adds none. Invalid UTF-8 is kInvalidArgument.
  [[nodiscard]] std::vector<TokenId> encode(std::string_view text, TokenLimit limit = {}) const;
  // The same, except that a special token which overlaps a literal range stays text.
  [[nodiscard]] std::vector<TokenId> encode(const MarkedText& text, TokenLimit limit = {}) const;
  // Exactly the first `count` tokens of encode(text), or all of them if there are fewer.
  [[nodiscard]] std::vector<TokenId> encode_start(const MarkedText& text, size_t count) const;
  // Raises TooManyTokens only if every text that begins with `start` has more than `max_tokens`.
  void check_start(const MarkedText& start, size_t max_tokens) const;
  // Adds what the model expects around a raw prompt, such as its start token.
  [[nodiscard]] std::vector<TokenId> add_special_tokens(std::vector<TokenId> tokens) const;
  // Encodes a raw prompt and adds those tokens, but no start token to a text that begins with it.
  [[nodiscard]] std::vector<TokenId> encode_prompt(std::string_view text,
                                                   TokenLimit limit = {}) const;

  // These apply the template for one text and the template for a pair. A template whose token
  // types are not zeros followed by ones is kUnsupported.
  [[nodiscard]] FramedTokens frame(std::span<const TokenId> text) const;
  [[nodiscard]] FramedTokens frame(std::span<const TokenId> first,
                                   std::span<const TokenId> second) const;

  // Always valid UTF-8. Ids beyond size() give nothing.
  [[nodiscard]] std::string decode(std::span<const TokenId> tokens, bool skip_special) const;

  // What a token adds in the middle of a text, even if it is special or only part of a character.
  [[nodiscard]] std::string bytes(TokenId token) const;

  // One more than the largest id.
  [[nodiscard]] size_t size() const;
  [[nodiscard]] bool is_special(TokenId token) const;
  // The token as the vocabulary writes it, such as "Ġthe"; empty beyond size().
  [[nodiscard]] std::string_view spelling(TokenId token) const;

  [[nodiscard]] std::optional<TokenId> bos() const;
  [[nodiscard]] std::optional<TokenId> eos() const;
  // The tokens that end an answer, ascending: eos() and the end-of-turn tokens.
  [[nodiscard]] std::vector<TokenId> end_tokens() const;

  // Puts text in lower case before any other normalising.
  void lower_case_first();

  // Also makes the token special, whatever type the files gave it.
  void add_end_of_turn(TokenId token);
  // Does not affect eos().
  void remove_end_of_turn(TokenId token);

 private:
  friend class StreamDecoder;

  std::unique_ptr<TokenizerParts> parts_;
};

// Decodes token by token, and only ever emits whole, valid UTF-8. The tokenizer may be moved
// meanwhile, but not destroyed.
class StreamDecoder {
 public:
  // `at_start` says that the tokens begin a text, where SentencePiece's leading space is dropped.
  StreamDecoder(const Tokenizer& tokenizer, bool skip_special, bool at_start);

  // The text that `token` completes, which may be empty.
  std::string push(TokenId token);
  // What was held back, with U+FFFD for an unfinished character.
  std::string finish() { return chain_.finish(); }

 private:
  const TokenizerParts* parts_;
  bool skip_special_;
  DecoderChain chain_;
};

}  // namespace lockstep
