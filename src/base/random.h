// Random bits from a counter, the same on every machine.
#pragma once

#include <cstdint>

namespace lockstep {

// Output `counter` of the SplitMix64 generator that starts from `key`.
constexpr uint64_t random_bits(uint64_t key, uint64_t counter) {
  uint64_t bits = key + (counter + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
  return bits ^ (bits >> 31);
}

// Reproducible inputs for self-checks, benchmarks and tests.
class Random {
 public:
  explicit Random(uint64_t seed) : seed_(seed) {}

  uint64_t bits() { return random_bits(seed_, counter_++); }
  uint64_t below(uint64_t limit) { return bits() % limit; }
  // From -1 up to 1.
  float signed_unit() { return static_cast<float>(bits() >> 40) * 0x1p-23f - 1.0f; }

 private:
  uint64_t seed_;
  uint64_t counter_ = 0;
};

}  // namespace lockstep
