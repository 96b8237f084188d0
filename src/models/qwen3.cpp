// Qwen3: a norm on each query and key head.
#include "models/architectures.h"
#include "models/dense_decoder.h"

namespace lockstep {

void build_qwen3(ModelBuilder& builder) {
  const Bias bias = builder.bias_if("attention_bias");
  build_dense_decoder(builder,
                      {.family = {.head_width = 128},
                       .attention = {.input_bias = bias, .output_bias = bias, .head_norms = "norm"},
                       .windows = Windows::kAsInQwen});
}

}  // namespace lockstep
