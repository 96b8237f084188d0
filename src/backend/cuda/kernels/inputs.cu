// Norms, an MLP's activation, and rounding to int8: all that comes between two matmuls.
#include "backend/cuda/kernels/kernel.h"

namespace lockstep::cuda {
namespace {

constexpr uint32_t kThreadValues = 4;
constexpr uint32_t kBlockLanes = kBlockValues / kThreadValues;

// The definition fixes kPartialSums chains, so a sum cannot be spread over the block. The threads
// fetch the values together, and then a few of them work out the chains.
template <bool kOfSquares>
LOCKSTEP_DEVICE float partial_sum_of(const float* x, uint32_t count, float mean) {
  auto* values = shared_array<float>();
  auto* sums = values + kNormChunk;
  float sum = 0;
  for (uint32_t first = 0; first < count; first += kNormChunk) {
    const uint32_t size = least(uint32_t{kNormChunk}, count - first);
    LOCKSTEP_UNROLL(4)
    for (uint32_t i = gpu::thread(); i < size; i += gpu::threads()) values[i] = x[first + i] - mean;
    gpu::barrier();
    if (gpu::thread() < kPartialSums) {
      sum = kOfSquares ? add_squares(values, size, sum) : add_values(values, size, sum);
      sums[gpu::thread()] = sum;
    }
    gpu::barrier();
  }
  return sums[lane() % kPartialSums];
}

// Eight consecutive lanes hold a block's values.
LOCKSTEP_DEVICE void store_block(const float (&x)[kThreadValues], Int8Block* block) {
  uint32_t largest = 0;
  for (const float value : x) largest = most(largest, Quantiser::magnitude_bits(value));
  const Quantiser quantiser(most_in_lanes<kBlockLanes>(largest));
  uint32_t word = 0;
  int half_sum = 0;
  for (uint32_t i = 0; i < kThreadValues; ++i) {
    const int quant = quantiser.quant(x[i]);
    word |= static_cast<uint32_t>(quant & 0xFF) << (8 * i);
    half_sum += quant;
  }
  half_sum += gpu::shuffle_xor(half_sum, 1);
  half_sum += gpu::shuffle_xor(half_sum, 2);
  const int other_half_sum = gpu::shuffle_xor(half_sum, 4);
  if (block == nullptr) return;

  const uint32_t index = lane() % kBlockLanes;
  block->words[index % 4 * 2 + index / 4] = word;
  if (index > 0) return;
  block->scale = quantiser.scale;
  block->scaled_sum = quantiser.scale * static_cast<float>(half_sum + other_half_sum);
  block->scaled_half_sums[0] = quantiser.scale * static_cast<float>(half_sum);
  block->scaled_half_sums[1] = quantiser.scale * static_cast<float>(other_half_sum);
}

struct PrepareInputKernel : Kernel<PrepareInput, 1024> {
  static LOCKSTEP_DEVICE void run(const PrepareInput& a) {
    const auto width = static_cast<uint32_t>(a.group);
    const uint32_t groups = static_cast<uint32_t>(a.input.width) / width;
    const uint32_t row = gpu::block_x() / groups;
    const uint32_t offset = gpu::block_x() % groups * width;
    const float* x = a.input[row] + offset;
    const Norm norm = a.norm.from(a.shares_weights ? 0 : offset);
    Normaliser normaliser = {norm};
    if (norm.kind == Norm::Kind::kLayer)
      normaliser.set_mean(partial_sum_of<false>(x, width, 0), width);
    if (norm.kind != Norm::Kind::kNone)
      normaliser.set_factor(partial_sum_of<true>(x, width, normaliser.mean), width);

    const uint32_t blocks = divide_up(width, kBlockValues);
    const auto chunk = static_cast<uint32_t>(a.chunk);
    const uint32_t end = least(width, (gpu::block_y() + 1) * chunk);
    for (uint32_t base = gpu::block_y() * chunk; base < end;
         base += kThreadValues * gpu::threads()) {
      const uint32_t first = base + kThreadValues * gpu::thread();
      float values[kThreadValues];
      for (uint32_t i = 0; i < kThreadValues; ++i) {
        const uint32_t at = least(first + i, width - 1);
        const uint32_t from = a.order != nullptr ? a.order[at] : at;
        values[i] = first + i < end ? value_at(a, row, normaliser.apply(x[from], from), from) : 0;
      }
      for (uint32_t i = 0; i < kThreadValues; ++i) {
        if (a.rounds_to_bfloat) values[i] = definitions::round_to_bfloat(values[i]);
        if (a.floats.data != nullptr && first + i < end)
          a.floats[row][offset + first + i] = values[i];
      }
      const uint32_t block = first / kBlockValues;
      if (a.blocks != nullptr)
        store_block(values,
                    block * kBlockValues < end ? &a.blocks[size_t{row} * blocks + block] : nullptr);
    }
  }

  static LOCKSTEP_DEVICE float value_at(const PrepareInput& a, uint32_t row, float x, uint32_t i) {
    x = definitions::activate(a.activation, definitions::limit(x, -kInfinity, a.limit));
    return a.up.data != nullptr ? x * definitions::up_factor(a.up[row][i], a.limit, a.up_offset)
                                : x;
  }
};

}  // namespace

void add_input_kernels(KernelList& list) { add_kernel<PrepareInputKernel>(list); }

}  // namespace lockstep::cuda
