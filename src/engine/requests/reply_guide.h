// Keeps one reply to its format: within its reasoning budget, and then within its grammar. Each
// choice depends only on the logits and the tokens so far.
#pragma once

#include <optional>
#include <vector>

#include "engine/requests/job_setting.h"
#include "engine/sampling/sampler.h"
#include "text/grammar/matching/forced_text.h"
#include "text/grammar/matching/matcher.h"
#include "text/reply/reading/reasoning_watch.h"
#include "text/reply/reply_format.h"

namespace lockstep {

class ReplyGuide {
 public:
  // Both outlive the guide.
  ReplyGuide(const ReplyFormat& format, const JobSetting& setting);

  TokenId choose(Sampler& sampler, std::span<const float> logits, Position position);
  // Takes the text that a chosen token completed, and returns how much of it precedes the answer.
  size_t read(std::string_view text);
  // At most `most` tokens that spell text which must come next. The model may spell it otherwise.
  std::vector<TokenId> forced_tokens(size_t most);

  // Whether a grammar allows no more text.
  [[nodiscard]] bool is_finished() const { return grammar_ && !grammar_->can_continue(); }
  [[nodiscard]] bool is_reasoning() const { return watch_.is_open(); }
  [[nodiscard]] size_t reasoning_tokens() const { return reasoning_tokens_; }

 private:
  TokenId next(Sampler& sampler, std::span<const float> logits, Position position);
  std::span<const uint64_t> allowed();

  const ReplyFormat& format_;
  const JobSetting& setting_;
  const TokenIndex* index_ = nullptr;
  std::optional<GrammarMatcher> grammar_;
  std::vector<uint64_t> allowed_;
  std::optional<ForcedText> forced_text_;  // made when drafts first ask
  std::string unread_;                     // what it has yet to accept
  ReasoningWatch watch_;
  std::vector<TokenId> closing_tokens_;  // the tokens that end the reasoning
  size_t closed_tokens_ = 0;             // how many of them have been forced
  size_t tokens_ = 0;
  size_t budget_spent_ = 0;
  size_t reasoning_tokens_ = 0;
};

}  // namespace lockstep
