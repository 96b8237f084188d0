#include "engine/receipts/verdicts.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "state/store/entry.h"

namespace lockstep {
namespace {

// In the order of FinishReason.
constexpr std::string_view kEndings[] = {"the turn ends", "a stop string is found",
                                         "max_tokens is reached", "the context is full",
                                         "the request is cancelled"};

std::string_view ending_text(FinishReason reason) { return kEndings[static_cast<size_t>(reason)]; }

// How large the context was, and when a client left, is not the model's doing. So of such an answer
// only the start is claimed.
bool was_cut_from_outside(const Receipt& receipt) {
  return receipt.finish_reason == FinishReason::kCancelled ||
         receipt.finish_reason == FinishReason::kContextFull;
}

std::string token_text(TokenId token, const Tokenizer* tokenizer) {
  if (tokenizer == nullptr || index_of(token) >= tokenizer->size())
    return std::to_string(index_of(token));
  const std::string bytes = tokenizer->bytes(token);
  return fmt::format("{} {}", index_of(token),
                     printable(excerpt(bytes.empty() ? tokenizer->spelling(token) : bytes)));
}

}  // namespace

std::string hash_of_logprobs(std::span<const float> logprobs) {
  static_assert(std::endian::native == std::endian::little);
  const std::string_view bytes(reinterpret_cast<const char*>(logprobs.data()),
                               logprobs.size_bytes());
  return fmt::format("{:02x}", fmt::join(sha256(bytes), ""));
}

Request request_in(const Receipt& receipt) {
  Request request = {.prompt = receipt.prompt,
                     .sampling = receipt.sampling,
                     .stop = receipt.stop,
                     .continues_prompt = receipt.continues_prompt,
                     .format = receipt.format,
                     .allows_drafts = false,
                     .images = receipt.images,
                     .wants_receipt = true};
  // A full context ends the text just as a limit does. A cancellation leaves what was held back.
  if (receipt.finish_reason == FinishReason::kContextFull ||
      (receipt.finish_reason == FinishReason::kCancelled && receipt.tokens.empty())) {
    request.stop.max_tokens =
        std::min(request.stop.max_tokens.value_or(SIZE_MAX), receipt.tokens.size());
  }
  return request;
}

Verdict compare_with_replay(const Receipt& claimed, const Receipt& replayed,
                            const Tokenizer* tokenizer) {
  using enum Verdict::Kind;
  const auto [theirs, ours] = std::ranges::mismatch(claimed.tokens, replayed.tokens);
  const size_t agreed = theirs - claimed.tokens.begin();
  const size_t count = claimed.tokens.size();
  if (agreed < count && ours != replayed.tokens.end()) {
    return {kOtherToken,
            fmt::format("tokens[{}] is {}, but the model writes {} there", agreed,
                        token_text(*theirs, tokenizer), token_text(*ours, tokenizer)),
            agreed};
  }
  if (agreed < count) {
    return {kOtherEnding,
            fmt::format("the answer stops before tokens[{}], because {}", agreed,
                        ending_text(replayed.finish_reason)),
            agreed};
  }
  if (replayed.finish_reason != claimed.finish_reason && !was_cut_from_outside(claimed)) {
    return {kOtherEnding,
            fmt::format("the receipt says that {} after {} tokens, but {}",
                        ending_text(claimed.finish_reason), count,
                        was_cut_from_outside(replayed) ? "the model goes on"
                                                       : ending_text(replayed.finish_reason)),
            count};
  }
  if (ours != replayed.tokens.end()) return {kOtherEnding, "the answer is not empty", count};
  if (claimed.text != replayed.text) {
    size_t at = std::ranges::mismatch(claimed.text, replayed.text).in1 - claimed.text.begin();
    while (at > 0 && (static_cast<unsigned char>(replayed.text[at]) & 0xC0) == 0x80) --at;
    return {kOtherText, printable(fmt::format(
                            "from byte {} on the text is {}, but the tokens spell {}", at,
                            excerpt(claimed.text.substr(at)), excerpt(replayed.text.substr(at))))};
  }
  if (claimed.logprobs_hash != replayed.logprobs_hash) {
    return {kOtherLogprobs,
            "the model writes these tokens, but with other logprobs, so the prompt or the hash has "
            "been changed"};
  }
  return {kPassed,
          was_cut_from_outside(claimed)
              ? fmt::format("the model's answer begins with these {} tokens; the receipt "
                            "says that {} there, which cannot be checked",
                            count, ending_text(claimed.finish_reason))
              : fmt::format("the model writes exactly these {} tokens, which stop because {}",
                            count, ending_text(claimed.finish_reason))};
}

}  // namespace lockstep
