#include "text/tokenizer/stages/added_tokens.h"

#include <algorithm>

#include "base/error.h"
#include "text/tokenizer/stages/passage.h"
#include "text/tokenizer/tokenizer_limits.h"
#include "text/tokenizer/unicode.h"

namespace lockstep {
namespace {

uint8_t byte_at(std::string_view text, size_t offset) { return text[offset]; }

bool touches_word(std::string_view text, ByteRange range) {
  return (range.begin > 0 && is_word_character(decode_before(text, range.begin).value)) ||
         (range.end < text.size() && is_word_character(decode_at(text, range.end).value));
}

}  // namespace

void check_added_token(const AddedToken& added, size_t earlier_count) {
  if (earlier_count >= kMaxAddedTokens) {
    fail(ErrorKind::kLimit, "there are more added tokens than the limit of {}", kMaxAddedTokens);
  }
  if (added.spelling.size() > kMaxAddedTokenBytes) {
    fail(ErrorKind::kLimit, "the added token {} has {} bytes; the limit is {}",
         excerpt(added.spelling), added.spelling.size(), kMaxAddedTokenBytes);
  }
}

AddedTokens::AddedTokens(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::erase_if(tokens_, [](const AddedToken& added) { return added.spelling.empty(); });
  for (const AddedToken& added : tokens_) first_bytes_.set(byte_at(added.spelling, 0));
  std::ranges::stable_sort(tokens_, {}, &AddedToken::spelling);
  const auto is_alike = [](const auto& a, const auto& b) { return a.spelling == b.spelling; };
  tokens_.erase(std::unique(tokens_.begin(), tokens_.end(), is_alike), tokens_.end());
}

void AddedTokens::add(AddedToken added) {
  tokens_.push_back(std::move(added));
  *this = AddedTokens(std::move(tokens_));
}

bool AddedTokens::make_special(TokenId token) {
  const auto found = std::ranges::find(tokens_, token, &AddedToken::token);
  if (found != tokens_.end()) found->special = true;
  return found != tokens_.end();
}

const AddedToken* AddedTokens::longest_at(const MarkedText& text, size_t offset) const {
  const AddedToken* longest = nullptr;
  // The tokens from `first` to `last` agree with the text for `depth` bytes, and are longer.
  auto first = tokens_.begin();
  auto last = tokens_.end();
  for (size_t depth = 0; first != last && offset + depth < text.text.size(); ++depth) {
    const uint8_t byte = byte_at(text.text, offset + depth);
    const auto byte_of = [&](const AddedToken& added) { return byte_at(added.spelling, depth); };
    first = std::ranges::lower_bound(first, last, byte, {}, byte_of);
    last = std::ranges::upper_bound(first, last, byte, {}, byte_of);
    if (first != last && first->spelling.size() == depth + 1) {
      if (!first->special || !overlaps_literal(text, {offset, offset + depth + 1})) {
        longest = &*first;
      }
      ++first;
    }
  }
  return longest;
}

void AddedTokens::split(const MarkedText& text, const std::function<void(ByteRange)>& visit_text,
                        const std::function<void(TokenId)>& visit_token) const {
  const std::string_view bytes = text.text;
  size_t done = 0;
  size_t spaces_end = 0;  // remembered, or tokens made of spaces would each scan the same run
  for (size_t offset = 0; offset < bytes.size();) {
    const AddedToken* added =
        first_bytes_[byte_at(bytes, offset)] ? longest_at(text, offset) : nullptr;
    if (added == nullptr) {
      ++offset;
      continue;
    }
    ByteRange match{offset, offset + added->spelling.size()};
    offset = match.end;
    if (added->single_word && touches_word(bytes, match)) continue;
    if (added->strip_left && match.begin > done) {
      match.begin = done + skip_spaces_back(bytes.substr(done), match.begin - done);
    }
    if (added->strip_right) {
      match.end = spaces_end = skip_spaces(bytes, std::max(match.end, spaces_end));
    }
    if (done < match.begin) visit_text({done, match.begin});
    visit_token(added->token);
    done = match.end;
  }
  if (done < bytes.size()) visit_text({done, bytes.size()});
}

}  // namespace lockstep
