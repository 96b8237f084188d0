#include "text/tokenizer/tokenizer.h"

#include <algorithm>

#include "base/cancellation.h"
#include "base/encoding/utf8.h"
#include "base/error.h"
#include "base/file.h"
#include "text/tokenizer/tokenizer_limits.h"
#include "text/tokenizer/tokenizer_parts.h"
#include "text/tokenizer/unicode.h"

namespace lockstep {
namespace {

std::string read_if_present(const std::filesystem::path& path) {
  return is_present(path) ? read_text_file(path, kMaxTokenizerFileBytes) : std::string();
}

void check_text(std::string_view text) {
  if (text.size() > kMaxTextBytes) {
    fail(ErrorKind::kLimit, "the text has {} bytes; the limit is {}", text.size(), kMaxTextBytes);
  }
  if (const size_t offset = find_invalid_utf8(text); offset != std::string_view::npos) {
    fail(ErrorKind::kInvalidArgument,
         "expected UTF-8 text, found the byte 0x{:02X} at offset {}; convert the text to UTF-8",
         static_cast<uint8_t>(text[offset]), offset);
  }
}

void check_marked_text(const MarkedText& text) {
  check_text(text.text);
  size_t previous_end = 0;
  for (const auto [begin, end] : text.literal) {
    if (begin < previous_end || begin >= end || end > text.text.size()) {
      fail(ErrorKind::kInvalidArgument,
           "literal ranges should ascend within the text's {} bytes, but one is from {} to {}",
           text.text.size(), begin, end);
    }
    previous_end = end;
  }
}

std::string_view spelling_to_decode(const TokenizerParts& parts, TokenId token) {
  const auto changed = parts.decoded_spellings.find(token);
  return changed != parts.decoded_spellings.end() ? changed->second
                                                  : parts.vocabulary.spelling(token);
}

// Runs the stages of encoding over one checked text.
class TextEncoder {
 public:
  TextEncoder(const TokenizerParts& parts, TokenLimit limit) : parts_(parts), limit_(limit) {
    if (const auto* model = std::get_if<BpeModel>(&parts.model))
      bpe_.emplace(parts.vocabulary, *model);
    if (const auto* model = std::get_if<UnigramModel>(&parts.model))
      unigram_.emplace(parts.vocabulary, *model, tokens_);
  }

  std::vector<TokenId> encode(const MarkedText& text) {
    if (text.text.size() <= limit_.exact_bytes) limit_ = {};
    parts_.raw_tokens.split(
        text, [&](ByteRange range) { encode_raw(text, range); },
        [&](TokenId token) { add_token(token); });
    return std::move(tokens_);
  }

  // Later words never change the tokens of earlier ones, so this stops at the end of a word.
  std::vector<TokenId> encode_start(const MarkedText& text, size_t count) {
    enough_tokens_ = count;
    try {
      return encode(text);
    } catch (const EnoughTokens&) {
      tokens_.resize(count);
      return std::move(tokens_);
    }
  }

  // The stretches between added tokens are encoded apart. So whatever follows `start`, it cannot
  // change a stretch that ends at a token which is out of its reach.
  void encode_settled(const MarkedText& start) {
    constexpr size_t kReachBytes = kMaxSpellingBytes + 8;  // a token, and the character after it
    const std::string_view text = start.text;
    if (text.size() <= kReachBytes) return;
    // A token may take in any amount of white space before it.
    const size_t settled_end =
        skip_spaces_back(text, skip_code_points(text, text.size() - kReachBytes, 0));
    const auto encode_if_settled = [&](ByteRange range) {
      if (range.end < settled_end) encode_raw(start, range);
    };
    // Only a later stretch settles these tokens, so the limit is not checked for them here.
    parts_.raw_tokens.split(start, encode_if_settled,
                            [&](TokenId token) { tokens_.push_back(token); });
  }

 private:
  // It leaves the stages' nested visitors, which have no other way to stop.
  struct EnoughTokens : std::exception {};

  void encode_raw(const MarkedText& text, ByteRange range) {
    if (parts_.normalizer.steps.empty() && parts_.normalized_tokens.empty())
      return encode_normalized(text, range, true);  // which saves a copy of the text
    if (!reads_in_parts(text, range)) return normalize_and_encode(text, range);
    constexpr size_t kPartBytes = 4096;
    const std::string_view bytes = std::string_view(text.text).substr(0, range.end);
    while (range.begin < range.end) {
      const size_t end = parts_.normalizer.find_cut(bytes, range.begin + kPartBytes);
      normalize_and_encode(text, {range.begin, end});
      range.begin = end;
    }
  }

  // An encoding that may stop early should not first normalise all of a long text. Parts that start
  // with a space give the same tokens if spaces end words, no added token can span two parts, and
  // all of them are literal or none is.
  [[nodiscard]] bool reads_in_parts(const MarkedText& text, ByteRange range) const {
    const std::vector<PreTokenizer::Step>& steps = parts_.pre_tokenizer.steps;
    return (limit_.tokens != SIZE_MAX || enough_tokens_ != SIZE_MAX) && !steps.empty() &&
           std::holds_alternative<PreTokenizer::SplitAtSpaces>(steps.front()) &&
           parts_.normalized_tokens.empty() &&
           (!overlaps_literal(text, range) || is_all_literal(text, range));
  }

  void normalize_and_encode(const MarkedText& text, ByteRange range) {
    PassageWriter writer(text, true, kMaxTextBytes);
    writer.copy(range);
    const Passage passage = parts_.normalizer.apply(writer.finish());
    parts_.normalized_tokens.split(
        passage, [&](ByteRange part) { encode_normalized(passage, part, passage.is_first); },
        [&](TokenId token) { add_token(token); });
  }

  void encode_normalized(const MarkedText& passage, ByteRange range, bool is_first) {
    // Some vocabularies have merges that would put a special token's spelling together again.
    const bool allow_special = !overlaps_literal(passage, range);
    parts_.pre_tokenizer.for_each_word(
        std::string_view(passage.text).substr(range.begin, range.end - range.begin),
        is_first && range.begin == 0,
        [&](std::string_view word) { add_word(word, allow_special); });
  }

  void add_word(std::string_view word, bool allow_special) {
    const size_t max_tokens = max_tokens_after(word.size());
    if (bpe_) {
      bpe_->encode(word, allow_special, max_tokens, tokens_);
    } else if (unigram_) {
      unigram_->encode(word, allow_special, max_tokens, enough_tokens_);
    } else {
      std::get<WordPieceModel>(parts_.model)
          .encode(parts_.vocabulary, word, allow_special, tokens_);
    }
    if (tokens_.size() > max_tokens) throw TooManyTokens(tokens_.size());
    if (tokens_.size() >= enough_tokens_) throw EnoughTokens();
  }

  void add_token(TokenId token) {
    tokens_.push_back(token);
    if (tokens_.size() > max_tokens_after(parts_.vocabulary.spelling(token).size()))
      throw TooManyTokens(tokens_.size());
    if (tokens_.size() >= enough_tokens_) throw EnoughTokens();
  }

  // Counts `bytes` as read, and returns the limit that holds from then on.
  size_t max_tokens_after(size_t bytes) {
    poll_cancellation(read_bytes_, bytes);
    read_bytes_ += bytes;
    return read_bytes_ > limit_.exact_bytes ? limit_.tokens : SIZE_MAX;
  }

  const TokenizerParts& parts_;
  TokenLimit limit_;
  size_t enough_tokens_ = SIZE_MAX;
  size_t read_bytes_ = 0;
  std::vector<TokenId> tokens_;
  // The scratch memory of the model in use. WordPiece needs none.
  std::optional<WordEncoder> bpe_;
  std::optional<UnigramEncoder> unigram_;
};

}  // namespace

Tokenizer::Tokenizer(TokenizerParts parts)
    : parts_(std::make_unique<TokenizerParts>(std::move(parts))) {
  const auto is_unset = [](const Frame& frame) {
    return frame.pieces.empty() && frame.refusal.empty();
  };
  const auto add_text = [&](Frame& frame, Frame::Source text, int64_t type) {
    frame.add(parts_->prompt_prefix, text, parts_->prompt_suffix, type);
  };
  if (is_unset(parts_->single_frame)) add_text(parts_->single_frame, Frame::Source::kFirstText, 0);
  if (is_unset(parts_->pair_frame)) {
    add_text(parts_->pair_frame, Frame::Source::kFirstText, 0);
    add_text(parts_->pair_frame, Frame::Source::kSecondText, 1);
  }
}

Tokenizer::Tokenizer(Tokenizer&&) noexcept = default;
Tokenizer& Tokenizer::operator=(Tokenizer&&) noexcept = default;
Tokenizer::~Tokenizer() = default;

Tokenizer Tokenizer::from_folder(const std::filesystem::path& folder) {
  const bool has_json = is_present(folder / "tokenizer.json");
  const bool is_word_list = !has_json && is_present(folder / "vocab.txt");
  if (!has_json && !is_word_list &&
      (is_present(folder / "tokenizer.model") || is_present(folder / "vocab.json"))) {
    fail(ErrorKind::kNotFound,
         "{} has its tokenizer only in an older format; write tokenizer.json with transformers' "
         "save_pretrained",
         folder.string());
  }
  const std::string tokenizer = read_text_file(
      folder / (is_word_list ? "vocab.txt" : "tokenizer.json"), kMaxTokenizerFileBytes);
  const std::string config = read_if_present(folder / "tokenizer_config.json");
  const std::string special_tokens_map = read_if_present(folder / "special_tokens_map.json");
  const std::string added_tokens =
      is_word_list ? read_if_present(folder / "added_tokens.json") : std::string();
  return with_subject(folder.string(), [&] {
    return Tokenizer(
        read_json_tokenizer({tokenizer, config, special_tokens_map, added_tokens, is_word_list}));
  });
}

Tokenizer Tokenizer::from_gguf(const Metadata& metadata) {
  return Tokenizer(read_gguf_tokenizer(metadata));
}

std::vector<TokenId> Tokenizer::encode(std::string_view text, TokenLimit limit) const {
  check_text(text);
  return TextEncoder(*parts_, limit).encode({std::string(text), {}});
}

std::vector<TokenId> Tokenizer::encode(const MarkedText& text, TokenLimit limit) const {
  check_marked_text(text);
  return TextEncoder(*parts_, limit).encode(text);
}

std::vector<TokenId> Tokenizer::encode_start(const MarkedText& text, size_t count) const {
  check_marked_text(text);
  return TextEncoder(*parts_, {}).encode_start(text, count);
}

void Tokenizer::check_start(const MarkedText& start, size_t max_tokens) const {
  check_marked_text(start);
  TextEncoder(*parts_, {max_tokens}).encode_settled(start);
}

std::vector<TokenId> Tokenizer::add_special_tokens(std::vector<TokenId> tokens) const {
  tokens.insert(tokens.begin(), parts_->prompt_prefix.begin(), parts_->prompt_prefix.end());
  tokens.insert(tokens.end(), parts_->prompt_suffix.begin(), parts_->prompt_suffix.end());
  return tokens;
}

std::vector<TokenId> Tokenizer::encode_prompt(std::string_view text, TokenLimit limit) const {
  std::vector<TokenId> tokens = encode(text, limit);
  tokens.erase(tokens.begin(), std::ranges::mismatch(tokens, parts_->prompt_prefix).in1);
  return add_special_tokens(std::move(tokens));
}

FramedTokens Tokenizer::frame(std::span<const TokenId> text) const {
  return parts_->single_frame.fill(text, {});
}

FramedTokens Tokenizer::frame(std::span<const TokenId> first,
                              std::span<const TokenId> second) const {
  return parts_->pair_frame.fill(first, second);
}

std::string Tokenizer::decode(std::span<const TokenId> tokens, bool skip_special) const {
  StreamDecoder stream(*this, skip_special, true);
  std::string text;
  for (size_t i = 0; i < tokens.size(); ++i) {
    poll_cancellation(i);
    text += stream.push(tokens[i]);
  }
  return text += stream.finish();
}

std::string Tokenizer::bytes(TokenId token) const {
  if (parts_->vocabulary.kind(token) == TokenKind::kAbsent) return {};
  return DecoderChain::bytes_of(parts_->decoder, spelling_to_decode(*parts_, token));
}

size_t Tokenizer::size() const { return parts_->vocabulary.size(); }

bool Tokenizer::is_special(TokenId token) const {
  return parts_->vocabulary.kind(token) == TokenKind::kSpecial;
}

std::string_view Tokenizer::spelling(TokenId token) const {
  return parts_->vocabulary.spelling(token);
}

std::optional<TokenId> Tokenizer::bos() const { return parts_->bos; }
std::optional<TokenId> Tokenizer::eos() const { return parts_->eos; }

std::vector<TokenId> Tokenizer::end_tokens() const {
  std::vector<TokenId> tokens = parts_->end_of_turn;
  if (const std::optional<TokenId> token = eos()) tokens.push_back(*token);
  std::sort(tokens.begin(), tokens.end());
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
  return tokens;
}

void Tokenizer::lower_case_first() {
  std::vector<Normalizer::Step>& steps = parts_->normalizer.steps;
  steps.insert(steps.begin(), CharacterRule::kLowercase);
}

void Tokenizer::add_end_of_turn(TokenId token) {
  parts_->end_of_turn.push_back(token);
  if (is_special(token)) return;
  parts_->vocabulary.make_special(token);
  if (!parts_->raw_tokens.make_special(token) && !parts_->normalized_tokens.make_special(token))
    parts_->raw_tokens.add({std::string(spelling(token)), token, true});
}

void Tokenizer::remove_end_of_turn(TokenId token) { std::erase(parts_->end_of_turn, token); }

StreamDecoder::StreamDecoder(const Tokenizer& tokenizer, bool skip_special, bool at_start)
    : parts_(tokenizer.parts_.get()),
      skip_special_(skip_special),
      chain_(parts_->decoder, at_start) {}

std::string StreamDecoder::push(TokenId token) {
  const TokenKind kind = parts_->vocabulary.kind(token);
  if (kind == TokenKind::kAbsent || (kind == TokenKind::kSpecial && skip_special_)) return {};
  return chain_.push(spelling_to_decode(*parts_, token));
}

}  // namespace lockstep
