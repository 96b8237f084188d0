// Mistral.
#include "models/architectures.h"
#include "models/dense_decoder.h"

namespace lockstep {

void build_mistral(ModelBuilder& builder) {
  build_dense_decoder(builder, {});
  refuse_sliding_window(builder);
}

}  // namespace lockstep
