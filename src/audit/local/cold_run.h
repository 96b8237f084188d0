// The rows of logits that every other path must give, and the comparison with them.
#pragma once

#include "audit/finding.h"
#include "lockstep/engine.h"

namespace lockstep::audit {

// Exactly `output_tokens`, greedy whatever the checkpoint's defaults.
Request greedy_request(std::span<const TokenId> prompt, size_t logit_rows, size_t output_tokens);

class ColdRun {
 public:
  ColdRun(Engine& engine, Request request);

  [[nodiscard]] const Request& request() const { return request_; }
  // The prompt, then the output.
  [[nodiscard]] std::span<const TokenId> tokens() const { return tokens_; }
  [[nodiscard]] size_t first_position() const {
    return request_.prompt.size() - request_.logit_rows;
  }
  [[nodiscard]] std::span<const float> row(size_t position) const {
    return rows_.at(position - first_position());
  }
  [[nodiscard]] std::span<const std::vector<float>> rows() const { return rows_; }

  // Adds to `gap`, unless an earlier output token has already differed.
  void compare(size_t position, std::span<const float> logits, Gap& gap) const;

 private:
  Request request_;
  std::vector<TokenId> tokens_;
  std::vector<std::vector<float>> rows_;
};

}  // namespace lockstep::audit
