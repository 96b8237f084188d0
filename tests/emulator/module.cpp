// Stands in for the CUDA module, so that the program itself can be tested on emulated GPUs.
#include "emulator/emulated_device.h"

extern "C" __attribute__((visibility("default"))) lockstep::cuda::Device* lockstep_open_cuda_device(
    const char* /*version*/, int index, std::string* problem) {
  if (index < 3) return new lockstep::cuda::EmulatedDevice(4, index);
  *problem = "the last GPU here is cuda:2";
  return nullptr;
}
