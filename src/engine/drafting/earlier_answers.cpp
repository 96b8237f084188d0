#include "engine/drafting/earlier_answers.h"

#include <algorithm>

#include "base/random.h"

namespace lockstep {
namespace {

constexpr size_t kKeyTokens = 4;
constexpr size_t kSlots = 2 * EarlierAnswers::kMostTokens;

size_t slot_of(uint64_t salt_hash, std::span<const TokenId> tokens) {
  uint64_t hash = salt_hash;
  for (const TokenId token : tokens.last(kKeyTokens)) hash = random_bits(hash, index_of(token));
  return hash % kSlots;
}

}  // namespace

// The salt counts too, so that many short answers with long salts stay within the bound.
size_t EarlierAnswers::size_of(const Answer& answer) {
  return answer.text->size() + answer.salt.size() / sizeof(TokenId);
}

void EarlierAnswers::remember(const std::string& salt, std::span<const TokenId> tokens) {
  if (tokens.size() <= kKeyTokens) return;
  tokens = tokens.first(std::min(tokens.size(), kMostTokens / 2));
  ids_.resize(kSlots);
  const auto id = static_cast<uint32_t>(first_id_ + answers_.size());
  answers_.push_back({salt, std::make_shared<std::vector<TokenId>>(tokens.begin(), tokens.end())});
  const uint64_t salt_hash = std::hash<std::string>()(salt);
  for (size_t end = kKeyTokens; end < tokens.size(); ++end)
    ids_[slot_of(salt_hash, tokens.first(end))] = id;
  for (tokens_ += size_of(answers_.back()); tokens_ > kMostTokens; ++first_id_) {
    tokens_ -= size_of(answers_.front());
    answers_.pop_front();
  }
}

// Slots are shared between salts, so the salt itself is compared.
EarlierAnswers::Text EarlierAnswers::find(const std::string& salt,
                                          std::span<const TokenId> tokens) const {
  if (answers_.empty() || tokens.size() < kKeyTokens) return nullptr;
  const uint32_t index = ids_[slot_of(std::hash<std::string>()(salt), tokens)] - first_id_;
  return index < answers_.size() && answers_[index].salt == salt ? answers_[index].text : nullptr;
}

}  // namespace lockstep
