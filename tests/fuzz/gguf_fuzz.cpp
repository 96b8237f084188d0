// A GGUF file, from its first byte through planning and loading to a forward pass.
#include "fuzz/run_checkpoint.h"
#include "support/temp_folder.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const lockstep::TempFolder folder;
  lockstep::run_checkpoint(folder.write("model.gguf", {reinterpret_cast<const char*>(data), size}));
  return 0;
}
