// A safetensors file, or the index of a sharded checkpoint.
#include <cstdint>

#include "base/error.h"
#include "formats/safetensors.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace lockstep;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  try {
    if (input.starts_with('{')) parse_shard_index(input);
    for (const auto& [name, tensor] : parse_safetensors(input)) {
      LOCKSTEP_CHECK(tensor.bytes.data() + tensor.bytes.size() <= input.data() + size);
    }
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
