// Helpers for the parts of the back end that work row by row.
#pragma once

#include <algorithm>

#include "backend/cpu/kernel_table.h"
#include "backend/operations.h"
#include "base/thread_pool.h"

namespace lockstep {

// Calls `work(row, thread)`. Two rows are done sooner than another thread could be told of them.
inline void for_each_row(ThreadPool& pool, size_t rows, FunctionRef<void(size_t, size_t)> work) {
  const size_t task_rows = std::clamp<size_t>(rows / (4 * pool.threads()), 2, 8);
  pool.run(divide_up(rows, task_rows), [&](size_t task, size_t thread) {
    const size_t end = std::min(rows, (task + 1) * task_rows);
    for (size_t row = task * task_rows; row < end; ++row) work(row, thread);
  });
}

inline const SpanView& span_of_row(std::span<const SpanView> spans, size_t row) {
  return *std::partition_point(spans.begin(), spans.end(), [&](const SpanView& span) {
    return span.first_row + span.rows <= row;
  });
}

inline void apply_norm(const KernelTable& kernels, const Norm& norm, const float* x, size_t width,
                       float* out) {
  if (norm.kind == Norm::Kind::kNone) {
    if (out != x) std::copy_n(x, width, out);
    return;
  }
  const auto kernel = norm.kind == Norm::Kind::kRms ? kernels.rms_norm : kernels.layer_norm;
  kernel(x, norm.weight, norm.epsilon, width, out);
  if (norm.bias != nullptr) kernels.add(out, norm.bias, width);
}

// Norms a query or a key, if there is a norm, and turns it by its row of `rotations`.
inline void orient_head(const KernelTable& kernels, const Norm* norm, Rows rotations, size_t row,
                        float* head, size_t width) {
  if (norm != nullptr) apply_norm(kernels, *norm, head, width, head);
  const size_t pairs = rotations.width / 2;
  if (pairs > 0) kernels.rotate(head, rotations[row], rotations[row] + pairs, pairs);
}

}  // namespace lockstep
