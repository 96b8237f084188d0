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

// A receipt chooses the tokens that end its answer, so it could pass a part off as the whole turn.
std::string words_for_pass(const Receipt& receipt, const JobSetting& own) {
  const std::vector<TokenId>& tokens = receipt.tokens;
  const bool ends_at_token = receipt.finish_reason == FinishReason::kEndToken && !tokens.empty();
  const auto is_last = [&](TokenId token) { return ends_at_token && token == tokens.back(); };
  const bool has_own_end = ends_at_token && own.is_end(tokens.back());
  std::string words;
  if (was_cut_from_outside(receipt)) {
    words = fmt::format(
        "the model's answer begins with these {} tokens; the receipt says that {} there, which "
        "cannot be checked",
        tokens.size(), ending_text(receipt.finish_reason));
  } else if (!has_own_end && (std::ranges::any_of(receipt.end_tokens, is_last) ||
                              std::ranges::any_of(receipt.stop.tokens, is_last))) {
    words = fmt::format(
        "the model's answer begins with these {} tokens, which stop at {} because the receipt, and "
        "not the model, names that as an end",
        tokens.size(), token_text(tokens.back(), own.tokenizer));
  } else {
    words = fmt::format("the model writes exactly these {} tokens, which stop because {}",
                        tokens.size(), ending_text(receipt.finish_reason));
  }
  const bool runs_on =
      !tokens.empty() && std::any_of(tokens.begin(), tokens.end() - 1,
                                     [&](TokenId token) { return own.is_end(token); });
  return runs_on ? words + "; the receipt makes it go on past the end of its turn" : words;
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
                            const JobSetting& own) {
  using enum Verdict::Kind;
  const Tokenizer* tokenizer = own.tokenizer;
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
  return {kPassed, words_for_pass(claimed, own)};
}

}  // namespace lockstep
