// A hash of floats' bits, for values that tests record.
#pragma once

#include <bit>
#include <cstdint>
#include <span>

#include "base/random.h"

namespace lockstep {

inline uint64_t hash_of(std::span<const float> values, uint64_t hash = 0) {
  for (const float value : values) hash = random_bits(hash, std::bit_cast<uint32_t>(value));
  return hash;
}

}  // namespace lockstep
