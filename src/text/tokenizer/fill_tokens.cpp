#include "text/tokenizer/fill_tokens.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "formats/metadata.h"

namespace lockstep {
namespace {

struct Role {
  std::optional<TokenId> FillTokens::*token;
  std::array<std::string_view, 2> keys;  // today's and the older one, if there was one
  std::array<std::string_view, 6> spellings;
};

constexpr Role kRoles[] = {
    {&FillTokens::prefix,
     {"fim_pre", "prefix"},
     {"<|fim_prefix|>", "<fim_prefix>", "<fim-prefix>", "<｜fim▁begin｜>", "▁<PRE>",
      "<|code_prefix|>"}},
    {&FillTokens::suffix,
     {"fim_suf", "suffix"},
     {"<|fim_suffix|>", "<fim_suffix>", "<fim-suffix>", "<｜fim▁hole｜>", "▁<SUF>",
      "<|code_suffix|>"}},
    {&FillTokens::middle,
     {"fim_mid", "middle"},
     {"<|fim_middle|>", "<fim_middle>", "<fim-middle>", "<｜fim▁end｜>", "▁<MID>",
      "<|code_middle|>"}},
    {&FillTokens::padding, {"fim_pad"}, {"<|fim_pad|>", "<fim_pad>", "<fim-pad>", "▁<EOT>"}},
    {&FillTokens::repository, {"fim_rep"}, {"<|repo_name|>", "<|fim_repo|>", "<repo_name>"}},
    {&FillTokens::file, {"fim_sep"}, {"<|file_sep|>", "<file_sep>", "<|file_separator|>"}}};

class FillPrompt {
 public:
  FillPrompt(const Tokenizer& tokenizer, const FillTokens& fill, const TokenLimit& limit)
      : tokenizer_(tokenizer), marks_(fill.all()), limit_(limit) {}

  // Some vocabularies do not call these tokens special, so even literal text can give one. It is
  // then spelt in two pieces.
  void add_text(std::string_view text) {
    for (const TokenId token : encode(text)) {
      if (std::ranges::count(marks_, token) == 0) {
        tokens.push_back(token);
        continue;
      }
      const std::string spelling = tokenizer_.bytes(token);
      const size_t cut = spelling.find('<') + 1;
      for (const std::string& piece : {spelling.substr(0, cut), spelling.substr(cut)})
        std::ranges::copy(encode(piece), std::back_inserter(tokens));
    }
    if (tokens.size() > limit_.tokens) throw TooManyTokens(tokens.size());
  }

  std::vector<TokenId> tokens;

 private:
  [[nodiscard]] std::vector<TokenId> encode(std::string_view text) const {
    MarkedText literal;
    literal.append_literal(text);
    return tokenizer_.encode(literal, limit_);
  }

  const Tokenizer& tokenizer_;
  std::vector<TokenId> marks_;
  TokenLimit limit_;
};

}  // namespace

std::vector<TokenId> FillTokens::all() const {
  std::vector<TokenId> tokens;
  for (const Role& role : kRoles) {
    if (const std::optional<TokenId>& token = this->*role.token) tokens.push_back(*token);
  }
  return tokens;
}

FillTokens find_fill_tokens(const Tokenizer& tokenizer, const Metadata& settings) {
  FillTokens fill;
  for (const Role& role : kRoles) {
    for (const std::string_view key : role.keys) {
      const auto id = settings.integer(fmt::format("tokenizer.ggml.{}_token_id", key));
      if (id && static_cast<uint64_t>(*id) < tokenizer.size() && !(fill.*role.token))
        fill.*role.token = token_at(static_cast<size_t>(*id));
    }
  }
  for (size_t id = 0; id < tokenizer.size(); ++id) {
    const std::string_view spelling = tokenizer.spelling(token_at(id));
    if (!spelling.ends_with('>')) continue;
    for (const Role& role : kRoles) {
      if (!(fill.*role.token) && std::ranges::count(role.spellings, spelling) > 0)
        fill.*role.token = token_at(id);
    }
  }
  return fill;
}

// Models that were trained on whole repositories saw a name and then each file under its own. The
// APIs name neither the repository nor the file in hand, so those two names are placeholders.
std::vector<TokenId> fill_prompt(const Tokenizer& tokenizer, const FillTokens& fill,
                                 std::string_view prefix, std::string_view suffix,
                                 std::span<const OtherFile> others, const TokenLimit& limit) {
  FillPrompt prompt(tokenizer, fill, limit);
  const auto add = [&](const std::optional<TokenId>& mark, std::string_view text) {
    if (!mark) return;
    prompt.tokens.push_back(*mark);
    prompt.add_text(text);
  };
  const std::vector<TokenId> around = tokenizer.add_special_tokens({});
  if (!around.empty() && around[0] == tokenizer.bos()) prompt.tokens.push_back(around[0]);
  if (!others.empty()) add(fill.repository, "project\n");
  for (const OtherFile& other : others) {
    add(fill.file, other.name + "\n");
    prompt.add_text(fill.file ? other.text : other.text + "\n\n");
  }
  if (!others.empty()) add(fill.file, "file\n");
  add(fill.prefix, prefix);
  add(fill.suffix, suffix);
  add(fill.middle, "");
  return std::move(prompt.tokens);
}

}  // namespace lockstep
