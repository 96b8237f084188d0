// The entry point of every kernel, by its id.
#pragma once

#include <array>

#include "backend/cuda/arguments.h"

namespace lockstep::cuda {

using KernelList = std::array<const void*, kKernelIds>;

// One for each file, so that they compile side by side.
void add_row_kernels(KernelList& list);
void add_input_kernels(KernelList& list);
void add_few_token_kernels(KernelList& list);
void add_tensor_core_kernels(KernelList& list);
void add_float_matmul_kernels(KernelList& list);
void add_expert_kernels(KernelList& list);
void add_recurrence_kernels(KernelList& list);
void add_head_kernels(KernelList& list);
void add_attention_kernels(KernelList& list);
void add_int8_attention_kernels(KernelList& list);
void add_selection_kernels(KernelList& list);
void add_probe_kernels(KernelList& list);

inline KernelList list_kernels() {
  KernelList list{};
  for (const auto add : {add_row_kernels, add_input_kernels, add_few_token_kernels,
                         add_tensor_core_kernels, add_float_matmul_kernels, add_expert_kernels,
                         add_recurrence_kernels, add_head_kernels, add_attention_kernels,
                         add_int8_attention_kernels, add_selection_kernels, add_probe_kernels}) {
    add(list);
  }
  return list;
}

}  // namespace lockstep::cuda
