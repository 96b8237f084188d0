// A record of an answer, which anyone with the model can check by computing it again.
//
//   lockstep::Generation answer = engine.submit({.prompt = prompt, .wants_receipt = true});
//   const std::string json = lockstep::receipt_to_json(answer.receipt());
//
//   const lockstep::Receipt receipt = lockstep::parse_receipt(json);  // on any machine
//   lockstep::Engine checker(model, lockstep::options_for(receipt));
//   const bool is_true = checker.verify({&receipt, 1})[0].has_passed();
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lockstep/image.h"
#include "lockstep/options.h"
#include "lockstep/reply.h"
#include "lockstep/sampling.h"
#include "lockstep/types.h"

namespace lockstep {

inline constexpr size_t kMaxReceiptBytes = size_t{128} << 20;

// Those of an engine's options that the answer's logits depend on.
struct ReceiptSettings {
  Quant quant = Quant::kNone;
  KvType kv = KvType::kF16;
  Activations activations = Activations::kInt8;
  // Only if it chose LongRoPE's long factors, or was beyond the model's own.
  std::optional<size_t> context_tokens;
  std::optional<size_t> image_tokens;  // only if there are images

  bool operator==(const ReceiptSettings&) const = default;
};

struct Receipt {
  std::string fingerprint;  // as Engine::fingerprint_with() gives it for the images
  ReceiptSettings settings;

  // What was asked, as in a Request. The checkpoint's defaults and a seed have been filled in.
  std::vector<TokenId> prompt;
  std::vector<PromptImage> images;
  bool continues_prompt = false;
  SamplingOptions sampling;
  StopOptions stop;
  std::vector<TokenId> end_tokens;  // the model's, which a chat template may add to
  std::shared_ptr<const ReplyFormat> format;

  // What was answered, as in a Result.
  std::vector<TokenId> tokens;
  std::string text;
  FinishReason finish_reason = FinishReason::kCancelled;
  // The SHA-256, in hexadecimal, of the tokens' logprobs as little-endian float32.
  std::string logprobs_hash;
};

// One line of JSON. Raises kLimit if it would be larger than kMaxReceiptBytes.
std::string receipt_to_json(const Receipt& receipt);
// `json` need not be trusted. Raises kCorrupt, kLimit, or kUnsupported for a later version.
Receipt parse_receipt(std::string_view json);

// `options`, with the receipt's settings in place of its own.
EngineOptions options_for(const Receipt& receipt, EngineOptions options = {});

struct Verdict {
  enum class Kind {
    kPassed,
    kOtherModel,     // or other numeric settings
    kOtherToken,     // at `position`
    kOtherEnding,    // the model stops earlier, later or for another reason
    kOtherText,      // than the tokens spell
    kOtherLogprobs,  // for the same tokens
    kNotChecked,     // the engine refuses the request, as for a lack of memory
  };

  Kind kind = Kind::kNotChecked;
  std::string message;             // one line, in which the receipt's own text is escaped
  std::optional<size_t> position;  // in the receipt's `tokens`, of the first that is wrong
  size_t cached_tokens = 0;
  size_t computed_tokens = 0;

  [[nodiscard]] bool has_passed() const { return kind == Kind::kPassed; }
};

}  // namespace lockstep
