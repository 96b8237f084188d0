#include "text/tokenizer/vocabulary.h"

#include "base/error.h"
#include "text/tokenizer/tokenizer_limits.h"
#include "text/tokenizer/unicode.h"

namespace lockstep {

TokenId Vocabulary::add(int64_t id, std::string_view spelling, TokenKind kind) {
  if (id < 0) fail(ErrorKind::kCorrupt, "token {} has the negative id {}", excerpt(spelling), id);
  const auto index = static_cast<size_t>(id);
  if (index >= kMaxVocabularyTokens) {
    fail(ErrorKind::kLimit, "token {} has the id {}; the limit is {} tokens", excerpt(spelling), id,
         kMaxVocabularyTokens);
  }
  if (spelling.size() > kMaxSpellingBytes) {
    fail(ErrorKind::kLimit, "token {} has {} bytes; the limit is {}", id, spelling.size(),
         kMaxSpellingBytes);
  }
  if (spellings_.size() + spelling.size() > kMaxTokenizerFileBytes) {
    fail(ErrorKind::kLimit, "the tokens together are longer than the limit of {} bytes",
         kMaxTokenizerFileBytes);
  }
  if (valid_utf8_bytes(spelling) != spelling.size()) {
    fail(ErrorKind::kCorrupt, "token {} is not valid UTF-8", id);
  }
  if (index >= size()) entries_.resize(index + 1);
  if (entries_[index].kind != TokenKind::kAbsent) {
    fail(ErrorKind::kCorrupt, "the tokens {} and {} both have the id {}",
         excerpt(this->spelling(token_at(index))), excerpt(spelling), id);
  }
  entries_[index] = {static_cast<uint32_t>(spellings_.size()),
                     static_cast<uint16_t>(spelling.size()), kind};
  spellings_ += spelling;
  return token_at(index);
}

void Vocabulary::build_index() {
  hash_ = SlotHash(2 * size());
  slots_.assign(hash_.slots(), kFree);
  for (size_t index = 0; index < size(); ++index) {
    if (entries_[index].kind == TokenKind::kAbsent) continue;
    TokenId& slot = slots_[slot_for(spelling(token_at(index)))];
    if (slot == kFree) slot = token_at(index);
  }
}

size_t Vocabulary::slot_for(std::string_view wanted) const {
  size_t slot = hash_.slot_of(wanted);
  while (slots_[slot] != kFree && spelling(slots_[slot]) != wanted) slot = hash_.after(slot);
  return slot;
}

std::optional<TokenId> Vocabulary::find(std::string_view spelling) const {
  const TokenId token = slots_[slot_for(spelling)];
  return token != kFree ? std::optional(token) : std::nullopt;
}

}  // namespace lockstep
