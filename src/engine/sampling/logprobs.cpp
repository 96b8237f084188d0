#include "engine/sampling/logprobs.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/float_mode.h"
#include "kernels/maths.h"
#include "kernels/numerics.h"

namespace lockstep {
namespace {

// log(sum of exp(logit - largest)). The sum is of float64, in strided parts that are then added in
// order.
double log_total(const KernelTable& kernels, std::span<const float> logits, float largest) {
  std::array<double, kPartialSums> parts{};
  std::array<float, 64 * kPartialSums> terms;
  for (size_t first = 0; first < logits.size(); first += terms.size()) {
    const size_t count = std::min(terms.size(), logits.size() - first);
    std::copy_n(&logits[first], count, terms.begin());
    for (size_t i = 0; i < count; ++i) terms[i] -= largest;
    kernels.exp(terms.data(), count);
    std::fill(terms.begin() + count, terms.end(), 0);
    for (size_t row = 0; row < count; row += kPartialSums) {
      for (size_t i = 0; i < kPartialSums; ++i) parts[i] += terms[row + i];
    }
  }
  double total = 0;
  for (const double part : parts) total += part;
  return maths::log(total);
}

}  // namespace

std::vector<TokenLogprob> likeliest_tokens(std::span<const float> logits, size_t count) {
  std::vector<TokenLogprob> best;
  if (count == 0) return best;
  float bar = -std::numeric_limits<float>::infinity();
  for (size_t token = 0; token < logits.size(); ++token) {
    const float logit = logits[token];
    if (logit <= bar) continue;
    const auto is_ahead = [&](const TokenLogprob& other) { return other.logprob >= logit; };
    best.insert(std::partition_point(best.begin(), best.end(), is_ahead), {token_at(token), logit});
    if (best.size() > count) best.pop_back();
    if (best.size() == count) bar = best.back().logprob;
  }
  return best;
}

Logprobs logprobs_of(const KernelTable& kernels, std::span<const float> logits, TokenId chosen,
                     size_t top) {
  const StandardFloatMode float_mode;
  const float largest = kernels.largest(logits.data(), logits.size());
  const double total = log_total(kernels, logits, largest);
  const auto logprob = [&](double logit) {
    return static_cast<float>(
        std::max<double>(logit - largest - total, std::numeric_limits<float>::lowest()));
  };
  Logprobs result = {logprob(logits[index_of(chosen)]), likeliest_tokens(logits, top)};
  for (TokenLogprob& entry : result.top) entry.logprob = logprob(entry.logprob);
  return result;
}

}  // namespace lockstep
