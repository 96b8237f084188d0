#include "backend/cpu/routing.h"

#include <algorithm>
#include <numeric>

namespace lockstep {
namespace {

// Moves the ids of the `count` best to the front, in ascending order.
void take_best(std::span<uint32_t> ids, const float* scores, size_t count) {
  std::nth_element(ids.begin(), ids.begin() + count - 1, ids.end(), [&](uint32_t a, uint32_t b) {
    return scores[a] != scores[b] ? scores[a] > scores[b] : a < b;
  });
  std::sort(ids.begin(), ids.begin() + count);
}

// A group's score is the sum of its best two. Returns how many experts the best groups have.
size_t list_best_groups(const Routing& routing, std::span<const float> scores, uint32_t* ids) {
  const size_t size = scores.size() / routing.groups;
  float totals[kMaxExperts];
  uint32_t groups[kMaxExperts];
  for (size_t group = 0; group < routing.groups; ++group) {
    float best = -kLargestFloat;
    float second = best;
    for (const float score : scores.subspan(group * size, size)) {
      second = std::max(second, std::min(best, score));
      best = std::max(best, score);
    }
    totals[group] = size > 1 ? best + second : best;
    groups[group] = static_cast<uint32_t>(group);
  }
  take_best({groups, routing.groups}, totals, routing.groups_used);
  for (size_t i = 0; i < routing.groups_used; ++i)
    std::iota(ids + i * size, ids + (i + 1) * size, static_cast<uint32_t>(groups[i] * size));
  return routing.groups_used * size;
}

}  // namespace

void route(const KernelTable& kernels, const Routing& routing, std::span<float> logits,
           float* choices) {
  float* weights = choices + routing.used;
  const size_t experts = logits.size();
  if (!kernels.all_finite(logits.data(), experts)) {
    std::iota(choices, weights, 0.0f);
    std::fill_n(weights, routing.used, kNotANumber);
    return;
  }
  if (routing.by_sigmoid) kernels.activate(Activation::kSigmoid, logits.data(), experts);
  float scores[kMaxExperts];
  std::copy(logits.begin(), logits.end(), scores);
  if (routing.bias != nullptr) kernels.add(scores, routing.bias, experts);

  uint32_t ids[kMaxExperts];
  std::iota(ids, ids + experts, 0u);
  const size_t eligible = routing.groups_used < routing.groups
                              ? list_best_groups(routing, {scores, experts}, ids)
                              : experts;
  take_best({ids, eligible}, scores, routing.used);

  float total = routing.by_sigmoid && !routing.normalises ? 1 : 0;
  if (!routing.by_sigmoid) {
    const float largest = kernels.largest(logits.data(), experts);
    for (float& logit : logits) logit -= largest;
    kernels.exp(logits.data(), experts);
    if (!routing.normalises) total = std::accumulate(logits.begin(), logits.end(), 0.0f);
  }
  for (size_t i = 0; routing.normalises && i < routing.used; ++i) total += logits[ids[i]];
  for (size_t i = 0; i < routing.used; ++i) {
    choices[i] = static_cast<float>(ids[i]);
    weights[i] = logits[ids[i]] / (total + 1e-20f) * routing.scale;
    if (routing.expert_scales != nullptr) weights[i] *= routing.expert_scales[ids[i]];
  }
}

}  // namespace lockstep
