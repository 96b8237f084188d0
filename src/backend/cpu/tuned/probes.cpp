// Loops that do nothing but read, or multiply, to find a machine's ceilings.
#include "backend/cpu/tuned/byte_dot.h"
#include "backend/cpu/tuned/tuned.h"

namespace lockstep::LOCKSTEP_ISA {
namespace {

// Makes the compiler produce a value, and forget what it is.
template <class Vector>
HWY_INLINE void hide(Vector& value) {
#if defined(__x86_64__)
  asm volatile("" : "+v"(value.raw));
#else
  asm volatile("" : "+w"(value.raw));
#endif
}

size_t read(const std::byte* data, size_t bytes, size_t streams) {
  const size_t length = bytes / streams / 64 * 64;
  for (size_t at = 0; at < length; at += 64) {
    for (size_t stream = 0; stream < streams; ++stream) {
      const std::byte* line = data + stream * length + at;
      prefetch<64>(line, kPrefetchBytes / smaller(streams, 2));
      Floats values = load(reinterpret_cast<const float*>(line));
      hide(values);
    }
  }
  return streams * length;
}

size_t multiply_bytes(size_t steps) {
  constexpr int8_t kQuants[16] = {1, 2, 3, 4};
  Ints weights = broadcast_word(1);
  Dot<Range::kUpTo15> dots[kAccumulators] = {};
  for (size_t step = 0; step < steps; ++step) {
    LOCKSTEP_UNROLL
    for (Dot<Range::kUpTo15>& dot : dots) {
      hide(weights);
      dot.add(weights, kQuants, 0);
    }
  }
  LOCKSTEP_UNROLL
  for (const Dot<Range::kUpTo15>& dot : dots) {
    weights = dot.finish(0);
    hide(weights);
  }
  return steps * kAccumulators * kLanes * 4;
}

size_t multiply_floats(size_t steps) {
  Floats factor = broadcast(1);
  hide(factor);
  Chains<kAccumulators / 2, 2> chains;
  chains.clear();
  for (size_t step = 0; step < steps; ++step) {
    chains.for_each([&](Floats& sum, size_t, size_t) LOCKSTEP_INLINE {
      sum = hn::MulAdd(factor, factor, sum);
      hide(sum);
    });
  }
  return steps * kAccumulators * kLanes;
}

}  // namespace

void install_probes(KernelTable& table) {
  table.probes.read = read;
  table.probes.multiply_bytes = multiply_bytes;
  table.probes.multiply_floats = multiply_floats;
}

}  // namespace lockstep::LOCKSTEP_ISA
