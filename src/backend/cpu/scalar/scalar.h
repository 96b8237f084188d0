// Kernels with no SIMD, for CPUs that have no tuned ones. The start-up check compares the tuned
// kernels with these.
#pragma once

#include "backend/cpu/kernel_table.h"
#include "numerics/definitions.h"

namespace lockstep::scalar {

void install_matmul(KernelTable& table);
void install_rows(KernelTable& table);
void install_attention(KernelTable& table);
void install_int8_attention(KernelTable& table);
void install_recurrence(KernelTable& table);

}  // namespace lockstep::scalar
