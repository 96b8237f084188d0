#include "engine/generator.h"

#include <algorithm>
#include <random>

#include "base/error.h"
#include "base/stopwatch.h"
#include "engine/sampling/sampler.h"
#include "engine/sampling/stop_strings.h"

namespace lockstep {

Generator::Generator(Runtime& runtime, const Tokenizer& tokenizer, GenerationDefaults defaults)
    : runtime_(runtime),
      tokenizer_(tokenizer),
      defaults_(std::move(defaults)),
      sequence_(runtime.pages()) {
  for (const TokenId token : tokenizer.end_tokens()) defaults_.end_tokens.push_back(token);
}

void Generator::validate(const GenerationRequest& request) const {
  if (request.prompt.empty()) fail(ErrorKind::kInvalidArgument, "the prompt has no tokens");
  runtime_.require_room(request.prompt.size(), "the prompt has");
  require_known_tokens(runtime_.model(), request.prompt);
  lockstep::validate(defaults_.complete(request.sampling), runtime_.model().vocabulary);
  const StopStrings checked(request.stop.strings);
}

GenerationResult Generator::generate(const GenerationRequest& request) {
  validate(request);
  const std::vector<TokenId>& prompt = request.prompt;
  GenerationResult result;
  SamplingOptions sampling = defaults_.complete(request.sampling);
  sampling.seed = result.seed = sampling.seed ? *sampling.seed : std::random_device()();
  Sampler sampler(runtime_.kernels(), sampling, prompt);
  StopStrings stops(request.stop.strings);
  StreamDecoder decoder(tokenizer_, true, !request.continues_prompt);
  const size_t max_tokens =
      request.stop.max_tokens.value_or(defaults_.max_tokens.value_or(SIZE_MAX));

  // The prompt's last token always runs, for its logits.
  tokens_.resize(sequence_.end().index);
  const auto shared =
      std::mismatch(tokens_.begin(), tokens_.end(), prompt.begin(), prompt.end() - 1);
  result.cached_tokens = shared.first - tokens_.begin();
  sequence_.truncate(Position{result.cached_tokens});
  tokens_ = prompt;

  const auto emit = [&](const std::string& text) {
    result.text += text;
    if (request.on_text && !text.empty()) request.on_text(text);
  };
  const auto report = [&](size_t done) {
    if (!request.progress || !result.tokens.empty()) return;
    request.progress({"prompt", done, prompt.size() - result.cached_tokens, ProgressUnit::kTokens});
  };
  const auto proceed = [&](size_t done) {
    report(done);
    return !request.is_cancelled || !request.is_cancelled();
  };

  const Stopwatch stopwatch;
  const auto next_token = [&]() -> std::optional<FinishReason> {
    if (result.tokens.size() == max_tokens) return FinishReason::kMaxTokens;
    if (tokens_.size() > runtime_.context_tokens()) return FinishReason::kContextFull;
    TokenId token{};
    const auto sample = [&](const LogitsRow& row) {
      token = sampler.sample(row.checked(), row.position + 1);
    };
    const auto pending = std::span(tokens_).subspan(sequence_.end().index);
    const bool computed = runtime_.extend(sequence_, pending, 1, sample, proceed);
    report(pending.size());
    if (result.tokens.empty()) result.prompt_seconds = stopwatch.seconds();
    if (!computed) return FinishReason::kCancelled;

    sampler.accept(token);
    tokens_.push_back(token);
    result.tokens.push_back(token);
    const std::vector<TokenId>& ends = defaults_.end_tokens;
    if (!request.stop.ignore_end_tokens && std::count(ends.begin(), ends.end(), token) > 0) {
      return FinishReason::kEndToken;
    }
    emit(stops.push(decoder.push(token)));
    if (stops.found()) return FinishReason::kStopString;
    return std::nullopt;
  };
  std::optional<FinishReason> reason;
  while (!reason) reason = next_token();

  emit(stops.push(decoder.finish()));
  emit(stops.finish());
  result.finish_reason = stops.found() ? FinishReason::kStopString : *reason;
  result.output_seconds = stopwatch.seconds() - result.prompt_seconds;
  return result;
}

}  // namespace lockstep
