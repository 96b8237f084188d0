// Spreads convolutions and recurrences over threads. Every token takes the same step, alone or in
// a chunk: there is no chunked scan.
#pragma once

#include <span>

#include "base/thread_pool.h"
#include "kernels/operations.h"

namespace lockstep {

void run_convolution(const KernelTable& kernels, ThreadPool& pool, const Convolution& convolution,
                     std::span<const SpanView> spans, Rows input, Rows output);

void run_recurrence(const KernelTable& kernels, ThreadPool& pool, const Recurrence& recurrence,
                    std::span<const SpanView> spans, const RecurrenceInputs& inputs);

}  // namespace lockstep
