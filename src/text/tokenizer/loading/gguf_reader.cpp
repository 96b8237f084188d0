// Puts a tokenizer together from the `tokenizer.ggml.*` settings of a GGUF file.
#include <algorithm>
#include <array>
#include <numeric>
#include <span>
#include <string_view>

#include "base/error.h"
#include "formats/metadata.h"
#include "text/tokenizer/loading/gguf_encoders.h"
#include "text/tokenizer/loading/gguf_families.h"
#include "text/tokenizer/loading/gguf_settings.h"
#include "text/tokenizer/stages/pre_tokenizer.h"
#include "text/tokenizer/tokenizer_parts.h"

namespace lockstep {
namespace {

// The values of `token_type`.
enum TokenType : int64_t { kUndefined, kNormal, kUnknown, kControl, kUserDefined, kUnused, kByte };

// Control tokens that end an answer, although files seldom say so.
constexpr auto kEndOfTurn = std::to_array<std::string_view>(
    {"<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|end|>", "<|return|>", "<end_of_turn>",
     "<turn|>", "<|endoftext|>", "<|end_of_text|>", "<eos>", "<｜end▁of▁sentence｜>"});

// These names stand for Gemma 4's kind of tokenizer, although the model is given as `gpt2`.
constexpr std::array<std::string_view, 3> kLikeGemma4 = {"gemma4", "granite-embed-multi-311m",
                                                         "sarvam-moe"};

// Converters fill the list up to the embedding's rows with [PAD0], [PAD1] and so on. Some type them
// as user-defined, which would let a text select a row that was never trained.
bool is_padding(std::string_view spelling) {
  return spelling.size() > 5 && spelling.starts_with("[PAD") && spelling.ends_with(']') &&
         spelling.find_first_not_of("0123456789", 4) == spelling.size() - 1;
}

class GgufReader {
 public:
  explicit GgufReader(const Metadata& metadata)
      : metadata_(metadata), model_(metadata.text(tokenizer_key("model"))) {}

  TokenizerParts read() {
    if (!model_) fail_missing("model");
    if (model_ != "gpt2" && model_ != "llama" && model_ != "gemma4" && model_ != "bert" &&
        model_ != "t5") {
      fail(ErrorKind::kUnsupported,
           "the tokenizer model {} is not supported; only 'gpt2', 'llama', 'gemma4', 'bert' and "
           "'t5' are",
           excerpt(*model_));
    }
    read_vocabulary();
    parts_.bos = read_token("bos_token_id");
    parts_.eos = read_token("eos_token_id");
    for (const std::string_view name : {"eot_token_id", "eom_token_id"}) {
      if (const auto token = read_token(name)) parts_.end_of_turn.push_back(*token);
    }
    read_further_ends();
    if (model_ == "bert") {
      read_gguf_word_piece(metadata_, first_unknown_, parts_);
      normalize_plain_tokens();
    } else if (model_ == "t5") {
      read_gguf_unigram(metadata_, first_unknown_, parts_);
    } else if (model_ == "llama") {
      read_sentencepiece();
    } else if (model_ == "gemma4") {
      read_marked_merges();
      // Early files say that the model needs no start token, but it writes nonsense without one.
      if (parts_.bos) parts_.prompt_prefix = {*parts_.bos};
    } else if (const std::string_view name = gguf_family_name(metadata_).value_or("default");
               std::ranges::count(kLikeGemma4, name) > 0) {
      read_marked_merges();
    } else {
      read_byte_level(name);
    }
    parts_.raw_tokens = AddedTokens(std::move(added_));
    return std::move(parts_);
  }

 private:
  [[noreturn]] static void fail_missing(std::string_view name) {
    fail(ErrorKind::kCorrupt, "the setting '{}' is missing or empty", tokenizer_key(name));
  }

  [[nodiscard]] std::optional<TokenId> read_token(std::string_view name) const {
    return read_gguf_token(metadata_, name, parts_.vocabulary);
  }

  BpeModel& bpe() { return std::get<BpeModel>(parts_.model); }

  [[nodiscard]] int64_t corrected_type(std::string_view spelling, int64_t type) const {
    if (type != kUserDefined) return type;
    if (is_padding(spelling)) return kUnused;
    // llama.cpp retypes Gemma 4's markers of calls and channels, so that it prints them. They are
    // special in tokenizer.json, which keeps a message from spelling them.
    const bool is_marker = spelling.starts_with("<|") || spelling.ends_with("|>");
    return is_marker && model_ == "gemma4" ? kControl : kUserDefined;
  }

  // GGUF does not record which tokens take in the white space beside them, and Phi's do.
  void restore_stripping() {
    const bool is_phi = metadata_.has_text("general.architecture", "phi3");
    // Phi-3 is also published under Llama's architecture.
    const bool is_phi3 = model_ != "gpt2" &&
                         (is_phi || parts_.vocabulary.find("<|placeholder1|>") == token_at(32002));
    const bool is_large_phi4 = is_phi && parts_.vocabulary.find("<|im_sep|>") == token_at(100266);
    const bool is_small_phi4 = is_phi && parts_.vocabulary.find("<|user|>") == token_at(200021);
    for (AddedToken& token : added_) {
      const std::string& spelling = token.spelling;
      const bool is_inherited = spelling == "<unk>" || spelling == "<s>" ||
                                spelling == "<|endoftext|>" || spelling == "<|endofprompt|>";
      token.strip_left = is_large_phi4;
      token.strip_right = is_large_phi4 || ((is_phi3 || is_small_phi4) && !is_inherited);
    }
  }

  void read_vocabulary() {
    const auto spellings = metadata_.texts(tokenizer_key("tokens"));
    const auto types = metadata_.integers(tokenizer_key("token_type"));
    if (spellings.empty()) fail_missing("tokens");
    if (!types.empty()) check_list_length("token_type", types.size(), spellings.size());

    std::string respelt;
    for (size_t index = 0; index < spellings.size(); ++index) {
      std::string_view spelling = spellings[index];
      if (model_ == "bert" &&
          (types.empty() || (types[index] != kControl && types[index] != kUnknown)))
        spelling = respelt = word_piece_spelling(spelling);
      const int64_t type = types.empty() ? kNormal : corrected_type(spelling, types[index]);
      if (type < kUndefined || type > kByte) {
        fail(ErrorKind::kCorrupt, "token {} has the unknown type {}", index, type);
      }
      const bool is_marked = type == kControl || type == kUnknown || type == kUserDefined;
      // Some converters mark an end-of-turn token as merely user-defined.
      const bool ends_turn = is_marked && std::ranges::count(kEndOfTurn, spelling) > 0;
      const bool is_special = type == kControl || type == kUnknown || ends_turn;
      const TokenKind kind = is_special        ? TokenKind::kSpecial
                             : type == kUnused ? TokenKind::kAbsent
                                               : TokenKind::kPlain;
      const TokenId token = parts_.vocabulary.add(static_cast<int64_t>(index), spelling, kind);
      if (is_marked) {
        added_.push_back({std::string(spelling), token, is_special});
        check_added_token(added_.back(), added_.size() - 1);
      }
      if (ends_turn) parts_.end_of_turn.push_back(token);
      if (type == kUnknown) first_unknown_ = first_unknown_.value_or(token);
    }
    parts_.vocabulary.build_index();
    restore_stripping();
  }

  // In tokenizer.json, added tokens that are not special match the normalised text by default.
  void normalize_plain_tokens() {
    std::vector<AddedToken> normalized;
    for (const AddedToken& token : added_) {
      if (token.special) continue;
      normalized.push_back({parts_.normalizer.apply({{token.spelling, {}}}).text, token.token});
    }
    std::erase_if(added_, [](const AddedToken& token) { return !token.special; });
    parts_.normalized_tokens = AddedTokens(std::move(normalized));
  }

  void read_further_ends() {
    // In gpt-oss, <|end|> closes one message of several, and <|return|> the turn.
    const std::optional<TokenId> end_of_message = parts_.vocabulary.find("<|end|>");
    if (end_of_message && parts_.vocabulary.find("<|return|>")) {
      std::erase(parts_.end_of_turn, *end_of_message);
      if (const auto call = parts_.vocabulary.find("<|call|>")) parts_.end_of_turn.push_back(*call);
    }
    // Ollama copies this list from generation_config.json, where it may run past the vocabulary.
    for (const int64_t id : metadata_.integers(tokenizer_key("eos_token_ids"))) {
      if (static_cast<size_t>(id) < parts_.vocabulary.size())
        parts_.end_of_turn.push_back(token_at(id));
    }
  }

  void read_merges() {
    if (!metadata_.contains(tokenizer_key("merges"))) fail_missing("merges");
    const auto merges = metadata_.texts(tokenizer_key("merges"));
    bpe().merges = MergeRules::from_list(parts_.vocabulary, merges.size(),
                                         [&](size_t i) { return split_merge(merges[i]); });
  }

  void read_prompt_flags(bool adds_bos) {
    if (metadata_.flag(tokenizer_key("add_bos_token")).value_or(adds_bos) && parts_.bos) {
      parts_.prompt_prefix = {*parts_.bos};
    }
    if (metadata_.flag(tokenizer_key("add_eos_token")).value_or(false) && parts_.eos) {
      parts_.prompt_suffix = {*parts_.eos};
    }
  }

  void add_splits(std::span<const std::string_view> patterns) {
    for (const std::string_view pattern : patterns) {
      if (pattern.empty()) continue;
      parts_.pre_tokenizer.steps.emplace_back(PreTokenizer::Split{Pattern::regex(pattern)});
    }
  }

  void read_byte_level(std::string_view name) {
    const GgufFamily& family = gguf_family_named(name);
    if (family.composes) parts_.normalizer.steps.emplace_back(NormalForm{true, false});
    add_splits(family.patterns);
    parts_.pre_tokenizer.steps.emplace_back(PreTokenizer::SpellBytes{});
    add_splits(family.later_patterns);
    parts_.decoder = {{DecoderStep::Kind::kByteLevel}};
    read_merges();
    // SmolLM3 has Llama 3's tokenizer. It gets another name only because it adds no start token.
    bpe().ignore_merges =
        family.ignore_merges ||
        (name == "smaug-bpe" && metadata_.has_text("general.architecture", "smollm3"));
    // RoBERTa's vocabulary may also go by GPT-2's name.
    if (!family.is_encoder && !metadata_.has_text("general.architecture", "bert"))
      return read_prompt_flags(family.adds_bos);
    read_gguf_encoder_frames(metadata_, true, parts_);
    // A mask stands for a word together with the space before it.
    for (AddedToken& token : added_)
      token.strip_left = token.spelling == "<mask>" || token.spelling == "[MASK]";
  }

  void read_scores() {
    std::vector<double> scores = metadata_.numbers(tokenizer_key("scores"));
    check_list_length("scores", scores.size(), parts_.vocabulary.size());
    // A file converted without tokenizer.model has one placeholder for every score. SentencePiece
    // numbers its tokens by falling score, so the ids give the order back.
    if (std::ranges::adjacent_find(scores, std::not_equal_to()) == scores.end()) {
      std::iota(scores.rbegin(), scores.rend(), 0.0);
    }
    bpe().merges = MergeRules::from_scores(scores);
  }

  // SentencePiece's conventions: a mark for each space, and byte tokens for unknown characters.
  void use_space_marks(bool prefixes_by_default) {
    using Kind = DecoderStep::Kind;
    const std::string mark(kSpaceMark);
    auto& steps = parts_.normalizer.steps;
    if (metadata_.flag(tokenizer_key("remove_extra_whitespaces")).value_or(false)) {
      steps.emplace_back(Normalizer::Replace{Pattern::regex(kExtraSpaces), ""});
    }
    steps.emplace_back(Normalizer::Replace{Pattern::literal(" "), mark});
    parts_.decoder = {{Kind::kReplace, mark, " "}, {Kind::kByteFallback}, {Kind::kFuse}};
    if (metadata_.flag(tokenizer_key("add_space_prefix")).value_or(prefixes_by_default)) {
      steps.emplace_back(Normalizer::Prepend{mark});
      parts_.decoder.push_back({Kind::kStrip, " ", "", 1});
    }
    bpe().byte_fallback = true;
    bpe().fuse_unknown = true;
    bpe().unknown = read_token("unknown_token_id");
    if (!bpe().unknown) bpe().unknown = first_unknown_;
  }

  void read_marked_merges() {
    use_space_marks(false);
    read_merges();
    read_prompt_flags(false);
  }

  void read_sentencepiece() {
    use_space_marks(true);
    read_scores();
    if (!parts_.bos) parts_.bos = parts_.vocabulary.find("<s>");
    if (!parts_.eos) parts_.eos = parts_.vocabulary.find("</s>");
    read_prompt_flags(true);
  }

  const Metadata& metadata_;
  std::optional<std::string_view> model_;  // the kind of tokenizer
  TokenizerParts parts_;
  std::vector<AddedToken> added_;
  std::optional<TokenId> first_unknown_;
};

}  // namespace

TokenizerParts read_gguf_tokenizer(const Metadata& metadata) { return GgufReader(metadata).read(); }

}  // namespace lockstep
