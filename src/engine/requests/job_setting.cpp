#include "engine/requests/job_setting.h"

#include "text/reply/call_syntax.h"

namespace lockstep {

std::shared_ptr<JobSetting> JobSetting::with_end_tokens(std::vector<TokenId> tokens) const {
  auto other = std::make_shared<JobSetting>();
  other->kernels = kernels;
  other->tokenizer = tokenizer;
  other->end_tokens = std::move(tokens);
  other->vocabulary = vocabulary;
  other->context_tokens = context_tokens;
  return other;
}

bool JobSetting::is_shown(TokenId token, bool has_format) const {
  if (!tokenizer->is_special(token)) return true;
  const std::string_view spelling = tokenizer->spelling(token);
  const auto is_tag = [&](TagPair tags) { return spelling == tags.open || spelling == tags.close; };
  const auto is_marker = [&](const CallSyntax* syntax) {
    return std::ranges::count(syntax->markers, spelling) > 0 &&
           (spelling == syntax->markers[0] || tokenizer->encode(syntax->markers[0]).size() == 1);
  };
  return has_format && (std::ranges::any_of(kReasoningTags, is_tag) ||
                        std::ranges::any_of(call_syntaxes(), is_marker));
}

const TokenIndex& JobSetting::token_index() const {
  return token_index_.get([&] {
    std::vector<std::string> bytes(vocabulary);
    for (size_t index = 0; index < vocabulary; ++index) {
      const TokenId token = token_at(index);
      if (is_shown(token, true) && !is_end(token)) bytes[index] = tokenizer->bytes(token);
    }
    return TokenIndex(bytes);
  });
}

}  // namespace lockstep
