// Which two neighbouring tokens BPE may join, and how early.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "text/tokenizer/slot_hash.h"
#include "text/tokenizer/vocabulary.h"

namespace lockstep {

struct Merge {
  static constexpr uint32_t kNever = std::numeric_limits<uint32_t>::max();

  uint32_t rank = kNever;  // the lowest goes first
  TokenId result{};
};

// The halves of a merge that is written as "left right".
std::pair<std::string_view, std::string_view> split_merge(std::string_view line);

class MergeRules {
 public:
  MergeRules() : MergeRules(0) {}
  // An empty list, with room for `count` calls of append().
  explicit MergeRules(size_t count);
  // SentencePiece's rule: any two tokens that spell a third may join, the highest score first.
  static MergeRules from_scores(std::span<const double> scores);

  // Adds a merge that ranks after all earlier ones.
  void append(const Vocabulary& vocabulary, std::string_view left, std::string_view right);

  [[nodiscard]] Merge find(const Vocabulary& vocabulary, TokenId left, TokenId right) const;

 private:
  struct Slot {
    uint64_t pair = 0;
    Merge merge;
  };

  // The slot that holds `pair`, or else the free one where it belongs.
  [[nodiscard]] size_t slot_for(uint64_t pair) const;

  SlotHash hash_;
  std::vector<Slot> slots_;
  uint32_t count_ = 0;
  std::vector<uint32_t> rank_of_result_;  // by token; only from_scores() fills it
};

}  // namespace lockstep
