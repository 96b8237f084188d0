// A GPU through the CUDA runtime. This and the kernels are all that the module holds.
#include <cstring>
#include <memory>
#include <optional>
#include <string_view>

#include "backend/cuda/module/graphs.h"

namespace lockstep::cuda {
namespace {

class RuntimeDevice final : public Device {
 public:
  explicit RuntimeDevice(int index) : index_(index) {
    int count = 0;
    if (const cudaError_t status = cudaGetDeviceCount(&count);
        status == cudaErrorInsufficientDriver) {
      throw std::runtime_error("there is no NVIDIA driver for CUDA " +
                               std::to_string(CUDART_VERSION / 1000));
    } else {
      check(status);
    }
    if (index >= count)
      throw std::runtime_error("the last GPU here is cuda:" + std::to_string(count - 1));
    cudaDeviceProp found{};
    check(cudaGetDeviceProperties(&found, index));
    if (found.major < 8) {
      throw std::runtime_error(std::string(found.name) + " has compute capability " +
                               std::to_string(found.major) + "." + std::to_string(found.minor) +
                               "; the least is 8.0");
    }
    check(cudaSetDevice(index));
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking));
    check(cudaMallocHost(&pinned_, kPinnedBytes));
    properties_ = {found.name, static_cast<size_t>(found.multiProcessorCount),
                   found.sharedMemPerBlockOptin};
    properties_.index = index;
    size_t total = 0;
    check(cudaMemGetInfo(&properties_.free_bytes, &total));
    reads_any_memory_ = found.pageableMemoryAccess != 0;
    // Kernels that were compiled for an older GPU do not wait for each other, even on a newer one.
    cudaFuncAttributes kernel{};
    check(cudaFuncGetAttributes(&kernel, list_kernels()[kernel_id<MoveBytes>()]));
    launcher_.emplace(stream_, properties_.shared_bytes, kernel.ptxVersion >= 90);
  }
  RuntimeDevice(const RuntimeDevice&) = delete;
  RuntimeDevice& operator=(const RuntimeDevice&) = delete;
  ~RuntimeDevice() override {
    cudaSetDevice(index_);
    cudaStreamSynchronize(stream_);
    launcher_.reset();
    cudaFreeHost(pinned_);
    cudaStreamDestroy(stream_);
  }

  [[nodiscard]] const DeviceProperties& properties() const override { return properties_; }

  std::byte* allocate(size_t bytes) override {
    check(cudaSetDevice(index_));
    void* data = nullptr;
    if (const cudaError_t status = cudaMalloc(&data, bytes); status != cudaErrorMemoryAllocation)
      check(status);
    cudaGetLastError();
    return static_cast<std::byte*>(data);
  }

  void release(std::byte* data) noexcept override {
    cudaSetDevice(index_);
    cudaStreamSynchronize(stream_);
    cudaFree(data);
  }

  // The driver copies the bytes aside before it returns, unless the GPU can read them in place.
  void upload(const void* from_host, void* to, size_t bytes) override {
    check(cudaSetDevice(index_));
    check(cudaMemcpyAsync(to, from_host, bytes, cudaMemcpyHostToDevice, stream_));
    if (reads_any_memory_) check(cudaStreamSynchronize(stream_));
  }

  void download(const void* from, void* to_host, size_t bytes) override {
    check(cudaSetDevice(index_));
    void* first_stop = bytes <= kPinnedBytes ? pinned_ : to_host;
    if (bytes > 0) check(cudaMemcpyAsync(first_stop, from, bytes, cudaMemcpyDeviceToHost, stream_));
    check(cudaStreamSynchronize(stream_));
    if (bytes > 0 && first_stop != to_host) std::memcpy(to_host, first_stop, bytes);
  }

  void launch(std::span<const Launch> launches, std::span<const std::byte> arguments) override {
    check(cudaSetDevice(index_));
    launcher_->launch(launches, arguments);
  }

 private:
  static constexpr size_t kPinnedBytes = 2 << 20;  // enough for a row of logits

  int index_;
  DeviceProperties properties_;
  bool reads_any_memory_ = false;
  cudaStream_t stream_ = nullptr;
  void* pinned_ = nullptr;
  std::optional<Launcher> launcher_;
};

}  // namespace
}  // namespace lockstep::cuda

extern "C" __attribute__((visibility("default"))) lockstep::cuda::Device* lockstep_open_cuda_device(
    const char* version, int index, std::string* problem) {
  try {
    if (std::string_view(version) != LOCKSTEP_CUDA_VERSION)
      throw std::runtime_error("the CUDA module is from another build of Lockstep");
    return new lockstep::cuda::RuntimeDevice(index);
  } catch (const std::exception& error) {
    *problem = error.what();
    return nullptr;
  }
}
