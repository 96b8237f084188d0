// Rounding keys and values to the KV type, and the changes of basis that go with it.
#pragma once

#include "backend/cpu/kernel_table.h"

namespace lockstep {

// Writes one head of one position. `key` and `value` are overwritten. A latent cache ignores
// `value`.
void store_key_and_value(const KernelTable& kernels, const KvLayout& layout, float* key,
                         float* value, std::byte* tile, size_t slot);

// Copies `count` consecutive slots, as they are stored.
void copy_keys_and_values(const KvLayout& layout, const std::byte* from, size_t from_slot,
                          std::byte* to, size_t to_slot, size_t count);

// q8_0 and int8 store keys and values in a rotated basis, which spreads a few large channels over
// all the others, so that they no longer set a scale alone. These bring a query into that basis,
// and an output back from it. They do nothing for the other types.
void enter_stored_basis(const KernelTable& kernels, const KvLayout& layout, float* head);
void leave_stored_basis(const KernelTable& kernels, const KvLayout& layout, float* head);

// For int8, and a query that is in the stored basis.
void round_query(const KernelTable& kernels, const KvLayout& layout, const float* query,
                 Int8Query& rounded);

}  // namespace lockstep
