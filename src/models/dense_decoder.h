// The decoder that Llama introduced: RMS norms, rotary grouped attention and a gated MLP.
#pragma once

#include <optional>

#include "models/builder.h"

namespace lockstep {

struct DenseDecoder {
  Bias input_bias = Bias::kNone;  // on queries, keys and values
  Bias output_bias = Bias::kNone;
  Bias mlp_bias = Bias::kNone;
  bool norms_heads = false;
  bool pairs_are_adjacent = false;           // in the stored query and key rows
  std::optional<size_t> default_head_width;  // otherwise the model's width over its heads
};

void build_dense_decoder(ModelBuilder& builder, const DenseDecoder& design);

// Raises kUnsupported if the model's attention has a window shorter than its context.
void refuse_sliding_window(ModelBuilder& builder);

}  // namespace lockstep
