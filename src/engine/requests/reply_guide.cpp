#include "engine/requests/reply_guide.h"

#include <utility>

#include "base/encoding/utf8.h"
#include "base/error.h"

namespace lockstep {

ReplyGuide::ReplyGuide(const ReplyFormat& format, const JobSetting& setting)
    : format_(format), setting_(setting), watch_(format.shape) {
  if (format.grammar) {
    index_ = &setting.token_index();
    grammar_.emplace(format.grammar, *index_);
  }
  if (format.shape.reasoning == ReasoningStart::kNever) return;
  closing_tokens_ =
      setting.tokenizer->encode(fmt::format("\n{}", format.shape.reasoning_tags.close));
  std::erase_if(closing_tokens_,
                [&](TokenId token) { return index_of(token) >= setting.vocabulary; });
}

TokenId ReplyGuide::choose(Sampler& sampler, std::span<const float> logits, Position position) {
  const TokenId token = next(sampler, logits, position);
  ++tokens_;
  if (watch_.is_open()) {
    ++budget_spent_;
    reasoning_tokens_ = tokens_;
  }
  if (grammar_ && !setting_.is_end(token) && !grammar_->accept(index_->bytes(token))) {
    fail(ErrorKind::kUnsupported, "the tokenizer's spelling of {} breaks the required form",
         format_.shape.reasoning_tags.close);
  }
  if (grammar_ && !setting_.is_end(token)) unread_ += index_->bytes(token);
  return token;
}

std::vector<TokenId> ReplyGuide::forced_tokens(size_t most) {
  constexpr size_t kMostBytes = 128;
  if (!grammar_) return {};
  if (!forced_text_) forced_text_.emplace(format_.grammar);
  forced_text_->accept(std::exchange(unread_, {}));
  const std::string text = forced_text_->peek(kMostBytes);
  if (text.empty() || !is_utf8(text)) return {};
  // A tokenizer may add a space or normalise, so only the tokens that spell the text are kept.
  std::vector<TokenId> tokens;
  std::string_view rest = text;
  for (const TokenId token : setting_.tokenizer->encode(text)) {
    if (tokens.size() == most || index_of(token) >= index_->size()) break;
    const std::string_view bytes = index_->bytes(token);
    if (bytes.empty() || !rest.starts_with(bytes)) break;
    rest.remove_prefix(bytes.size());
    tokens.push_back(token);
  }
  return tokens;
}

// If the model tries to stop inside its reasoning while a grammar still requires an answer, the
// reasoning is closed for it instead.
TokenId ReplyGuide::next(Sampler& sampler, std::span<const float> logits, Position position) {
  const bool can_close = watch_.is_open() && closed_tokens_ < closing_tokens_.size();
  if (can_close && (closed_tokens_ > 0 || budget_spent_ == format_.options.reasoning_tokens))
    return closing_tokens_[closed_tokens_++];
  TokenId token = sampler.sample(logits, position, allowed());
  // A mask does not know which keys and items have come before. The noise is the same each time.
  while (grammar_ && !setting_.is_end(token) && !grammar_->admits(token))
    token = sampler.sample(logits, position, allowed());
  return can_close && grammar_ && setting_.is_end(token) ? closing_tokens_[closed_tokens_++]
                                                         : token;
}

std::span<const uint64_t> ReplyGuide::allowed() {
  if (!grammar_) return {};
  const std::span<const uint64_t> mask = grammar_->allowed();
  if (!grammar_->is_complete() && !(watch_.is_open() && closed_tokens_ < closing_tokens_.size()))
    return mask;
  allowed_.assign(mask.begin(), mask.end());
  for (const TokenId token : setting_.end_tokens) {
    const size_t index = index_of(token);
    if (index < setting_.vocabulary) allowed_[index / 64] |= uint64_t{1} << (index % 64);
  }
  return allowed_;
}

size_t ReplyGuide::read(std::string_view text) {
  const size_t answer = watch_.push(text);
  if (watch_.is_open()) reasoning_tokens_ = tokens_;
  return answer;
}

}  // namespace lockstep
