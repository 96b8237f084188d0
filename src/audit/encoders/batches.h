// The conditions that any embedding model or reranker can be put under, in this process or on a
// server: each text's result in a batch is compared with its result alone.
#pragma once

#include <cstdint>
#include <functional>

#include "audit/finding.h"

namespace lockstep::audit {

// A vector, or a score as a vector of one, for each text.
using Results = std::vector<std::vector<float>>;
// Records its request in the exchange. Several threads may call it.
using Encode = std::function<Results(std::span<const std::string> texts, Exchange& exchange)>;

// What a reranker is asked about each text.
inline constexpr std::string_view kAuditQuery = "Who went to the market?";

class TextTrial {
 public:
  // Makes `count` texts of up to `most_words`, from the seed, and encodes each alone.
  TextTrial(const Encode& encode, uint64_t seed, size_t count, size_t most_words);

  [[nodiscard]] const Results& alone() const { return alone_; }
  // The indices of all the texts. The first is the shortest.
  [[nodiscard]] std::vector<size_t> all() const;

  // Encodes these texts in one request, and adds how they differ to the finding.
  void check(const Encode& encode, std::span<const size_t> indices, Finding& finding) const;

 private:
  std::vector<std::string> texts_;
  Results alone_;
  std::vector<Exchange> exchanges_;
};

struct BatchCondition {
  std::string_view name;
  void (*run)(const TextTrial& trial, const Encode& encode, Finding& finding);
};
std::span<const BatchCondition> batch_conditions();

// A difference is the distance between two vectors, over the length of the first. For scores, that
// length counts as at least 1. Up to `rounding`, the verdict is not kWrong.
Finding judge_texts(std::string_view condition, double rounding,
                    const std::function<void(Finding&)>& run);

}  // namespace lockstep::audit
