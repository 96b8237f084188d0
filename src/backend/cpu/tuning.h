// Choices among kernels that give the same bits, made for the CPU at hand when a model loads.
#pragma once

#include <cstddef>

#include "lockstep/options.h"

namespace lockstep {

// Up to so many tokens, a matmul waits for memory more than for arithmetic on every CPU.
inline constexpr size_t kFewTokens = 4;

enum class CacheLevel { kL1, kL2 };

struct Tuning {
  // Where the weights and the keys for a few tokens are prefetched to. Most CPUs' L1 cache tracks
  // too few misses at once to keep up with the memory.
  CacheLevel few_token_prefetch = CacheLevel::kL2;
  // Up to so many tokens, a task's tile has two panels, since memory comes faster in two streams.
  size_t two_stream_tokens = kFewTokens;
  bool uses_bfloat_dots = false;
};

Tuning tuning_for(Isa isa);

}  // namespace lockstep
