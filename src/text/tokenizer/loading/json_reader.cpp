// Puts a tokenizer together from tokenizer.json or vocab.txt, and the files of settings beside it.

#include <charconv>
#include <map>

#include "base/error.h"
#include "base/json_value.h"
#include "text/tokenizer/loading/bert_settings.h"
#include "text/tokenizer/loading/json_document.h"
#include "text/tokenizer/loading/json_models.h"
#include "text/tokenizer/loading/json_stages.h"
#include "text/tokenizer/tokenizer_parts.h"

namespace lockstep {
namespace {

constexpr std::string_view kConfigFile = "tokenizer_config.json";
constexpr std::string_view kSpecialTokensFile = "special_tokens_map.json";

JsonField parse_settings(std::string_view name, std::string_view text) {
  if (text.empty()) return JsonField(nullptr);
  return with_subject(name, [&] { return parse_json_document(text).root; });
}

class JsonReader {
 public:
  void read_stages(JsonDocument document) {
    document.vocabulary.build_index();
    parts_.model = read_word_model(document);
    parts_.vocabulary = std::move(document.vocabulary);
    parts_.normalizer = read_normalizer(document.root["normalizer"]);
    parts_.pre_tokenizer = read_pre_tokenizer(document.root["pre_tokenizer"]);
    parts_.decoder = read_decoder(document.root["decoder"]);
    next_id_ = static_cast<int64_t>(document.token_count);
  }

  void read_bert_overrides(const JsonField& normalizer, const JsonField& config) {
    if (!std::holds_alternative<WordPieceModel>(parts_.model) ||
        read_spelling(normalizer["type"], "") != "BertNormalizer") {
      return;
    }
    parts_.normalizer = {};
    parts_.normalizer.add_bert_steps(override_bert_options(read_bert_options(normalizer), config));
  }

  void read_special_tokens(const JsonField& root) {
    // Like `tokenizers`, number new tokens in the order of the list, whatever ids it gives.
    for (const JsonField& entry : root["added_tokens"].items()) {
      if (add_token(entry, next_id_)) ++next_id_;
    }
    has_template_ = read_post_processor(root["post_processor"], parts_);
  }

  // Some checkpoints list added tokens in their settings alone.
  void read_extra_tokens(const JsonField& config) {
    for (const auto& [key, entry] : config["added_tokens_decoder"].members()) {
      int64_t id = -1;
      std::from_chars(key.data(), key.data() + key.size(), id);
      const bool is_new = !added_.contains(read_spelling(entry["content"]));
      if (is_new && static_cast<size_t>(id) >= static_cast<size_t>(next_id_)) add_token(entry, id);
    }
  }

  void read_roles(const JsonField& settings) {
    if (const auto token = find_role(settings, "bos_token")) parts_.bos = token;
    if (const auto token = find_role(settings, "eos_token")) parts_.eos = token;
  }

  void read_prompt_flags(const JsonField& config) {
    if (has_template_) return;
    if (config["add_bos_token"].flag().value_or(false) && parts_.bos)
      parts_.prompt_prefix = {*parts_.bos};
    if (config["add_eos_token"].flag().value_or(false) && parts_.eos)
      parts_.prompt_suffix = {*parts_.eos};
  }

  TokenizerParts finish() {
    std::vector<AddedToken> raw;
    std::vector<AddedToken> normalized;
    for (auto& [content, entry] : added_) {
      if (entry.added.spelling != content) {
        parts_.decoded_spellings.emplace(entry.added.token, entry.added.spelling);
      }
      (entry.is_normalized ? normalized : raw).push_back(std::move(entry.added));
    }
    parts_.raw_tokens = AddedTokens(std::move(raw));
    parts_.normalized_tokens = AddedTokens(std::move(normalized));
    return std::move(parts_);
  }

 private:
  struct Entry {
    AddedToken added;
    bool is_normalized;
  };

  [[nodiscard]] std::optional<TokenId> find(std::string_view content) const {
    const auto found = added_.find(content);
    return found != added_.end() ? found->second.added.token : parts_.vocabulary.find(content);
  }

  [[nodiscard]] std::optional<TokenId> find_role(const JsonField& settings,
                                                 std::string_view key) const {
    const JsonField role = settings[key];
    if (!role) return std::nullopt;
    return find(read_token_spelling(role));
  }

  // True if the token is new, and so took `free_id`.
  bool add_token(const JsonField& node, int64_t free_id) {
    const std::string content(read_spelling(node["content"]));
    if (content.empty()) return false;
    const std::optional<TokenId> known = find(content);
    Entry entry;
    AddedToken& added = entry.added;
    added.token = known ? *known : parts_.vocabulary.add(free_id, content, TokenKind::kPlain);
    added.special = node["special"].flag().value_or(false);
    added.single_word = node["single_word"].flag().value_or(false);
    added.strip_left = node["lstrip"].flag().value_or(false);
    added.strip_right = node["rstrip"].flag().value_or(false);
    entry.is_normalized = node["normalized"].flag().value_or(!added.special);
    added.spelling = entry.is_normalized ? parts_.normalizer.apply({{content, {}}}).text : content;
    check_added_token(added, added_.size());
    if (added.special) parts_.vocabulary.make_special(added.token);
    added_.insert_or_assign(content, std::move(entry));
    return !known;
  }

  TokenizerParts parts_;
  std::map<std::string, Entry, std::less<>> added_;
  int64_t next_id_ = 0;
  bool has_template_ = false;
};

}  // namespace

TokenizerParts read_json_tokenizer(const TokenizerFiles& files) {
  const JsonField config = parse_settings(kConfigFile, files.config);
  const JsonField special_tokens = parse_settings(kSpecialTokensFile, files.special_tokens_map);
  const JsonField added_tokens = parse_settings("added_tokens.json", files.added_tokens);
  const std::string_view file = files.is_word_list ? "vocab.txt" : "tokenizer.json";
  JsonDocument document = with_subject(file, [&] {
    return files.is_word_list
               ? document_of_word_list(files.tokenizer, config, special_tokens, added_tokens)
               : parse_json_document(files.tokenizer);
  });
  const JsonField root = document.root;
  JsonReader reader;
  with_subject(file, [&] { reader.read_stages(std::move(document)); });
  with_subject(kConfigFile, [&] { reader.read_bert_overrides(root["normalizer"], config); });
  with_subject(file, [&] { reader.read_special_tokens(root); });
  with_subject(kConfigFile, [&] { reader.read_extra_tokens(config); });
  with_subject(kSpecialTokensFile, [&] { reader.read_roles(special_tokens); });
  with_subject(kConfigFile, [&] {
    reader.read_roles(config);
    reader.read_prompt_flags(config);
  });
  return reader.finish();
}

}  // namespace lockstep
