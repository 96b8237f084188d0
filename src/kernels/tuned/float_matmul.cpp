// Float panels times float activations.
#include "kernels/tuned/tuned.h"
#include "kernels/tuned/vectors.h"

namespace lockstep::LOCKSTEP_ISA {
namespace {

constexpr size_t kTileTokens = 6;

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
      prefetch<kVectors * kLanes * sizeof(T), kPrefetchBytes>(input);
      chains.step([&](size_t v) LOCKSTEP_INLINE { return load(input + v * kLanes); },
                  [&](size_t token) LOCKSTEP_INLINE { return x[token * stride + i]; });
    }
    chains.for_each([&](Floats& chain, size_t token, size_t v) LOCKSTEP_INLINE {
      float* sum = sums + token * kPanelRows + row + v * kLanes;
      store(hn::Add(load(sum), chain), sum);
    });
  }
}

template <class T>
void multiply(const std::byte* panel, size_t inputs, const Operand& x, size_t tokens, float* sums) {
  std::memset(sums, 0, tokens * kPanelRows * sizeof(float));
  for (size_t input = 0; input < inputs; input += kChainInputs) {
    for_each_tile<kTileTokens>(tokens, [&](size_t first, auto count) {
      add_chain<T, count()>(reinterpret_cast<const T*>(panel) + input * kPanelRows,
                            smaller(kChainInputs, inputs - input),
                            x.floats + first * x.float_stride + input, x.float_stride,
                            sums + first * kPanelRows);
    });
  }
}

}  // namespace

void install_float_matmul(KernelTable& table) {
  table.multiply[static_cast<size_t>(WeightType::kF32)] = multiply<float>;
  table.multiply[static_cast<size_t>(WeightType::kF16)] = multiply<Half>;
  table.multiply[static_cast<size_t>(WeightType::kBF16)] = multiply<BFloat>;
}

}  // namespace lockstep::LOCKSTEP_ISA
