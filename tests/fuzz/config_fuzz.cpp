// config.json and, after a zero byte, model.safetensors, through to a forward pass.
#include "fuzz/run_checkpoint.h"
#include "support/temp_folder.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const lockstep::TempFolder folder;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const size_t end = std::min(input.find('\0'), size);
  folder.write("config.json", input.substr(0, end));
  folder.write("model.safetensors", input.substr(std::min(end + 1, size)));
  lockstep::run_checkpoint(folder.path());
  return 0;
}
