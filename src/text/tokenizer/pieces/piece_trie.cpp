#include "text/tokenizer/pieces/piece_trie.h"

#include <algorithm>
#include <span>

namespace lockstep {

PieceTrie::PieceTrie(const Vocabulary& vocabulary) : labels_(1, '\0') {
  struct Spelt {
    std::string_view spelling;
    uint32_t token;
  };
  std::vector<Spelt> sorted;
  sorted.reserve(vocabulary.size());
  for (uint32_t index = 0; index < vocabulary.size(); ++index) {
    if (vocabulary.kind(token_at(index)) != TokenKind::kAbsent)
      sorted.push_back({vocabulary.spelling(token_at(index)), index});
  }
  std::ranges::stable_sort(sorted, {}, &Spelt::spelling);

  // Each node of a level stands for the tokens that share their first `depth` bytes.
  std::vector<std::span<const Spelt>> level = {sorted};
  for (size_t depth = 0; !level.empty(); ++depth) {
    std::vector<std::span<const Spelt>> next_level;
    for (const std::span<const Spelt> tokens : level) {
      Entry entry{static_cast<uint32_t>(labels_.size())};
      size_t at = 0;
      for (; at < tokens.size() && tokens[at].spelling.size() == depth; ++at)
        entry.token = tokens[at].token;
      entries_.push_back(entry);
      while (at < tokens.size()) {
        const size_t first = at;
        labels_ += tokens[first].spelling[depth];
        while (at < tokens.size() && tokens[at].spelling[depth] == labels_.back()) ++at;
        next_level.push_back(tokens.subspan(first, at - first));
      }
    }
    level = std::move(next_level);
  }
  entries_.push_back({static_cast<uint32_t>(labels_.size())});
  entries_.shrink_to_fit();
}

std::optional<PieceTrie::Node> PieceTrie::after(std::string_view prefix) const {
  uint32_t at = 0;
  for (const char byte : prefix) {
    at = child(at, byte);
    if (at == kNoChild) return std::nullopt;
  }
  return static_cast<Node>(at);
}

}  // namespace lockstep
