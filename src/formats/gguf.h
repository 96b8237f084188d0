// The GGUF container, versions 2 and 3, little-endian.
#pragma once

#include <string_view>

#include "formats/metadata.h"
#include "formats/stored_tensor.h"

namespace lockstep {

struct GgufContents {
  Metadata metadata;
  TensorMap tensors;
};

// Parses a whole file. The result holds views into `bytes`.
GgufContents parse_gguf(std::string_view bytes);

}  // namespace lockstep
