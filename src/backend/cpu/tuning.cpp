#include "backend/cpu/tuning.h"

#include <algorithm>

#include "backend/cpu/isa.h"
#include "base/platform/cpu.h"
#include "base/stopwatch.h"

namespace lockstep {
namespace {

// Having the instruction does not make it faster than fma, so the two are timed. That takes some
// tens of microseconds.
bool bfloat_dots_are_faster() {
  constexpr size_t kRounds = 4;
  constexpr size_t kSteps = 1024;
  constexpr double kLeastGain = 1.25;  // pairing the weights has a cost of its own
  const KernelTable::Probes probes = kernel_table(Isa::kAvx512, {}).probes;
  const auto rate_of = [](size_t (*probe)(size_t)) {
    const Stopwatch stopwatch;
    const auto done = static_cast<double>(probe(kSteps));
    return done / stopwatch.seconds();
  };
  double by_dots = 0;
  double by_fma = 0;
  for (size_t round = 0; round < kRounds; ++round) {
    by_dots = std::max(by_dots, rate_of(probes.multiply_bfloats));
    by_fma = std::max(by_fma, rate_of(probes.multiply_floats));
  }
  return by_dots > kLeastGain * by_fma;
}

}  // namespace

// Memory's speed moves too much with other programs to be timed briefly, so the choices that depend
// on it go by the CPU's family.
Tuning tuning_for(Isa isa) {
  if (isa != Isa::kAvx512 || !cpu_supports(isa)) return {};
  const CpuFeatures has = cpu_features();
  static const bool kUsesDots = has.bfloat_dots && bfloat_dots_are_faster();
  Tuning tuning = {.uses_bfloat_dots = kUsesDots};
  if (has.is_zen5) {
    tuning.few_token_prefetch = CacheLevel::kL1;
    tuning.two_stream_tokens = 2 * kFewTokens;
  }
  return tuning;
}

}  // namespace lockstep
