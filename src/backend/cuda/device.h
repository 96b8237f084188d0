// A GPU, as the CUDA back end sees it: memory, and a queue of kernel launches. The module that nvcc
// builds implements this, so nothing else in Lockstep depends on CUDA.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace lockstep::cuda {

struct DeviceProperties {
  std::string name;
  size_t multiprocessors = 0;
  size_t shared_bytes = 0;  // the most for one block
  size_t free_bytes = 0;    // when it was opened
  int index = 0;

  // For messages. Two cards of one kind have the same name.
  [[nodiscard]] std::string label() const {
    return "cuda:" + std::to_string(index) + " (" + name + ")";
  }
};

struct Grid {
  uint32_t blocks_x = 1;
  uint32_t blocks_y = 1;
  uint32_t threads = 256;
  uint32_t shared_bytes = 0;

  bool operator==(const Grid&) const = default;
};

struct Launch {
  uint32_t kernel;  // from kernel_id()
  Grid grid;
  uint32_t argument_offset;  // in the arguments of its batch
  uint32_t argument_bytes;

  bool operator==(const Launch&) const = default;
};

// Calls take effect in order. A failure raises std::runtime_error, since the module has no part of
// Lockstep linked into it.
class Device {
 public:
  virtual ~Device() = default;

  [[nodiscard]] virtual const DeviceProperties& properties() const = 0;
  // Null if the device has too little memory.
  virtual std::byte* allocate(size_t bytes) = 0;
  // Waits for the launches that may be using it.
  virtual void release(std::byte* data) noexcept = 0;
  virtual void upload(const void* from_host, void* to, size_t bytes) = 0;
  // Waits for everything before it.
  virtual void download(const void* from, void* to_host, size_t bytes) = 0;
  // Each launch sees all that the earlier ones wrote.
  virtual void launch(std::span<const Launch> launches, std::span<const std::byte> arguments) = 0;
};

// The module's one exported function. The two sides share C++ types, so the module refuses a
// `version` that is not its own. It returns null, and the reason in `problem`, if it cannot serve.
using OpenDevice = Device*(const char* version, int index, std::string* problem);
inline constexpr const char* kOpenDeviceName = "lockstep_open_cuda_device";

}  // namespace lockstep::cuda
