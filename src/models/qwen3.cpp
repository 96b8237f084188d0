// Qwen3: a norm on each query and key head.
#include "models/architectures.h"
#include "models/dense_decoder.h"

namespace lockstep {

void build_qwen3(ModelBuilder& builder) {
  const Bias bias = builder.bias_if("attention_bias");
  build_dense_decoder(
      builder,
      {.input_bias = bias, .output_bias = bias, .norms_heads = true, .default_head_width = 128});
  if (builder.settings().flag({"use_sliding_window", ""}).value_or(false))
    refuse_sliding_window(builder);
}

}  // namespace lockstep
