#include "engine/job_setting.h"

#include "text/reply/reply_shape.h"

namespace lockstep {

bool JobSetting::is_shown(TokenId token, bool has_format) const {
  if (!tokenizer->is_special(token)) return true;
  const std::string_view spelling = tokenizer->spelling(token);
  const auto is_in = [&](TagPair tags) { return spelling == tags.open || spelling == tags.close; };
  return has_format && (is_in(kCallTags) || is_in(kPythonListTags) ||
                        std::any_of(kReasoningTags.begin(), kReasoningTags.end(), is_in));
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
