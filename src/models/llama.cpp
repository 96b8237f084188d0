// Llama 2 and 3, SmolLM2, and what GGUF files call llama, which includes Mistral.
#include "models/architectures.h"
#include "models/dense_decoder.h"

namespace lockstep {

void build_llama(ModelBuilder& builder) {
  const Bias attention_bias = builder.bias_if("attention_bias");
  build_dense_decoder(builder, {.input_bias = attention_bias,
                                .output_bias = attention_bias,
                                .mlp_bias = builder.bias_if("mlp_bias"),
                                .pairs_are_adjacent = builder.settings().is_gguf()});
}

}  // namespace lockstep
