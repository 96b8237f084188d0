// Generating answers, one after another.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/generation_defaults.h"
#include "engine/runtime.h"
#include "text/tokenizer/tokenizer.h"

namespace lockstep {

struct GenerationRequest {
  std::vector<TokenId> prompt;
  SamplingOptions sampling;
  StopOptions stop;
  bool continues_prompt = false;  // the text follows the prompt's, so a leading space is kept
  // These may be empty.
  std::function<void(std::string_view)> on_text;
  std::function<bool()> is_cancelled;
  ProgressCallback progress;
};

struct GenerationResult {
  std::vector<TokenId> tokens;  // with the one that ended the answer
  std::string text;
  FinishReason finish_reason = FinishReason::kCancelled;
  uint64_t seed = 0;
  size_t cached_tokens = 0;  // of the prompt
  double prompt_seconds = 0;
  double output_seconds = 0;
};

// Keeps its last sequence, and computes a prompt only from where it departs from that.
class Generator {
 public:
  Generator(Runtime& runtime, const Tokenizer& tokenizer, GenerationDefaults defaults);

  // Raises what generate() would for a bad request, without computing anything.
  void validate(const GenerationRequest& request) const;

  GenerationResult generate(const GenerationRequest& request);

 private:
  Runtime& runtime_;
  const Tokenizer& tokenizer_;
  GenerationDefaults defaults_;
  Sequence sequence_;
  std::vector<TokenId> tokens_;  // the sequence has computed a prefix of these
};

}  // namespace lockstep
