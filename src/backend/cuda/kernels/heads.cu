// What comes before attention: norming and rotating heads, and storing keys and values.
#include "backend/cuda/kernels/head.h"

namespace lockstep::cuda {
namespace {

// Returns whether any of the values is not finite.
LOCKSTEP_DEVICE bool fetch(const WarpHead& head, const float* from) {
  uint32_t largest = 0;
  LOCKSTEP_UNROLL(4)
  for (uint32_t i = lane(); i < head.width; i += kWarpThreads) {
    head.x[i] = from[i];
    largest = most(largest, Quantiser::magnitude_bits(head.x[i]));
  }
  gpu::warp_barrier();
  return !std::isfinite(std::bit_cast<float>(most_in_lanes<kWarpThreads>(largest)));
}

LOCKSTEP_DEVICE void put_back(const WarpHead& head, float* to) {
  for (uint32_t i = lane(); i < head.width; i += kWarpThreads) to[i] = head.x[i];
}

LOCKSTEP_DEVICE void norm_and_rotate(const WarpHead& head, const Norm& norm, Rows rotations,
                                     size_t row) {
  if (norm.kind != Norm::Kind::kNone) {
    Normaliser normaliser = {norm};
    if (norm.kind == Norm::Kind::kLayer) {
      Normaliser centring = {norm};
      centring.set_mean(add_values(head.x, head.width, 0), head.width);
      gpu::warp_barrier();
      head.change_each([&](float x, uint32_t) { return x - centring.mean; });
    }
    normaliser.set_factor(add_squares(head.x, head.width, 0), head.width);
    gpu::warp_barrier();
    head.change_each([&](float x, uint32_t i) { return normaliser.apply(x, i); });
  }
  const auto pairs = static_cast<uint32_t>(rotations.width / 2);
  for (uint32_t i = lane(); i < pairs; i += kWarpThreads) {
    const float cosine = rotations[row][i];
    const float sine = rotations[row][pairs + i];
    const float first = head.x[i];
    const float second = head.x[pairs + i];
    head.x[i] = first * cosine - second * sine;
    head.x[pairs + i] = second * cosine + first * sine;
  }
  gpu::warp_barrier();
}

// Writes `count` elements, of which any beyond the head's width are zeros.
LOCKSTEP_DEVICE void store(const WarpHead& head, const KvLayout& layout, KvSlot slot,
                           std::byte* tile, uint32_t count) {
  if (layout.type != KvType::kQ8_0) {
    for (uint32_t i = lane(); i < count; i += kWarpThreads)
      store_float(layout.type == KvType::kF16, tile + slot.elements, i * slot.stride,
                  i < head.width ? head.x[i] : 0);
    return;
  }
  head.hadamard(layout.hadamard_size());
  for (uint32_t first = 0; first < count; first += kBlockValues) {
    const uint32_t i = first + lane();
    const float x = i < head.width ? definitions::clamp(head.x[i], kLargestHalf * 127) : 0;
    const Quantiser quantiser(most_in_lanes<kWarpThreads>(Quantiser::magnitude_bits(x)));
    if (i < count)
      tile[slot.elements + i * slot.stride] = static_cast<std::byte>(quantiser.quant(x));
    if (lane() == 0)
      reinterpret_cast<Half*>(tile + slot.scales)[first / kBlockValues * slot.stride] =
          to_half(quantiser.scale);
  }
}

LOCKSTEP_DEVICE void store_int8(const WarpHead& head, const KvLayout& layout, Int8Slot slot,
                                std::byte* tile) {
  head.change_each([](float x, uint32_t) { return definitions::clamp(x, kLargestHalf); });
  head.enter_stored_basis(layout);
  for (size_t index = 0; index < layout.blocks; ++index) {
    const HeadPart part = layout.part(index);
    const definitions::HeadRounding rounding(head.within(part).largest_magnitude());
    for (size_t i = part.first + lane(); i < part.first + part.size; i += kWarpThreads)
      tile[slot.quant_offset(i)] = static_cast<std::byte>(rounding.quant(head.x[i]));
    if (lane() == 0) *reinterpret_cast<float*>(tile + slot.scale_offset(index)) = rounding.scale;
  }
  if (const size_t i = head.width + lane(); i < layout.padded_width)
    tile[slot.quant_offset(i)] = {};
}

struct PrepareHeadsKernel : Kernel<PrepareHeads, PrepareHeads::kWarps * kWarpThreads> {
  static LOCKSTEP_DEVICE void run(const PrepareHeads& a) {
    const size_t row = gpu::block_x();
    const uint32_t index = gpu::block_y() * PrepareHeads::kWarps + warp();
    if (index >= a.heads) return;
    const bool has_fault = prepare(a, row, index);
    if (lane() == 0) a.faults[row * a.heads + index] = has_fault ? 1 : 0;
  }

  static LOCKSTEP_DEVICE bool prepare(const PrepareHeads& a, size_t row, uint32_t index) {
    const KvLayout& layout = a.placement.layout;
    const AttentionRow state = a.rows[row];
    const WarpHead head = {shared_array<float>() + warp() * kMaxHeadWidth,
                           static_cast<uint32_t>(layout.head_width)};
    const uint32_t query_heads = static_cast<uint32_t>(a.queries.width) / head.width;
    if (index < query_heads) {
      float* query = a.queries[row] + index * head.width;
      fetch(head, query);
      norm_and_rotate(head, a.query_norm, a.rotations, row);
      head.change_each([&](float x, uint32_t) { return x * a.scale; });
      head.enter_stored_basis(layout);
      put_back(head, query);
      return false;
    }
    index -= query_heads;

    const uint32_t kv_heads = static_cast<uint32_t>(a.keys.width) / head.width;
    const uint32_t stored_heads = layout.is_latent ? kv_heads : 2 * kv_heads;
    if (index >= stored_heads) return prepare_index(a, row, index - stored_heads, head.x);
    const bool is_key = index < kv_heads;
    const uint32_t kv_head = is_key ? index : index - kv_heads;
    const bool has_fault =
        fetch(head, (is_key ? a.keys[row] : a.values[row]) + kv_head * head.width);
    if (state.stores_keys == 0) return has_fault;
    if (is_key) norm_and_rotate(head, a.key_norm, a.rotations, row);
    const uint32_t position = state.position;
    std::byte* tile = tile_of(a.placement, state, kv_head, position);
    if (layout.type == KvType::kInt8) {
      store_int8(head, layout, is_key ? layout.int8_key(position) : layout.int8_value(position),
                 tile);
    } else {
      store(head, layout, is_key ? layout.key(position) : layout.value(position), tile,
            is_key ? head.width : static_cast<uint32_t>(layout.padded_width));
    }
    return has_fault;
  }

  // The indexer's queries, and after them its key.
  static LOCKSTEP_DEVICE bool prepare_index(const PrepareHeads& a, size_t row, uint32_t index,
                                            float* room) {
    const IndexPlacement& placement = a.index_placement;
    const AttentionRow& state = a.rows[row];
    const WarpHead head = {room, static_cast<uint32_t>(placement.width)};
    if (index * head.width < a.index_queries.width) {
      float* query = a.index_queries[row] + index * head.width;
      const bool has_fault = fetch(head, query);
      norm_and_rotate(head, a.index_query_norm, a.rotations, row);
      put_back(head, query);
      return has_fault;
    }
    const bool has_fault = fetch(head, a.pooled[row]);
    if (state.stores_index == 0) return has_fault;
    norm_and_rotate(head, a.index_key_norm, a.block_rotations, row);
    const IndexPlacement::Slot slot = placement.slot(state.position / placement.block_tokens);
    for (uint32_t i = lane(); i < head.width; i += kWarpThreads)
      store_float(placement.is_half, state.index_pages[slot.page] + slot.tile_offset,
                  i * kIndexLanes + slot.lane, head.x[i]);
    return has_fault;
  }
};

}  // namespace

void add_head_kernels(KernelList& list) { add_kernel<PrepareHeadsKernel>(list); }

}  // namespace lockstep::cuda
