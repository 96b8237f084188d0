// One chain of a float matmul, straight from a panel.
#pragma once

#include "backend/cpu/tuned/vectors.h"

namespace lockstep::LOCKSTEP_ISA {

inline constexpr size_t kChainTokens = 6;

// Adds one chain, of `count` inputs, to the sums of kTokens.
template <class T, size_t kTokens>
HWY_NOINLINE void add_chain(const T* weights, size_t count, const float* x, size_t stride,
                            float* sums) {
  constexpr size_t kVectors = tile_vectors(kTokens, kPanelVectors);
  for (size_t row = 0; row < kPanelRows; row += kVectors * kLanes) {
    Chains<kTokens, kVectors> chains;
    chains.clear();
    for (size_t i = 0; i < count; ++i) {
      const T* input = weights + i * kPanelRows + row;
      prefetch<kVectors * kLanes * sizeof(T)>(input, kPrefetchBytes);
      chains.step([&](size_t v) LOCKSTEP_INLINE { return load(input + v * kLanes); },
                  [&](size_t token) LOCKSTEP_INLINE { return x[token * stride + i]; });
    }
    chains.for_each([&](Floats& chain, size_t token, size_t v) LOCKSTEP_INLINE {
      float* sum = sums + token * kPanelRows + row + v * kLanes;
      store(hn::Add(load(sum), chain), sum);
    });
  }
}

}  // namespace lockstep::LOCKSTEP_ISA
