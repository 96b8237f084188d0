// Engines whose GPUs are emulated.
#pragma once

#include "emulator/emulated_device.h"
#include "engine/host/gpu_plan.h"
#include "engine/host/host.h"
#include "lockstep/engine.h"

namespace lockstep {

class EmulatingHost final : public Host {
 public:
  std::shared_ptr<cuda::Device> open_gpu(int /*index*/) override {
    return devices.emplace_back(std::make_shared<cuda::EmulatedDevice>());
  }

  std::vector<std::shared_ptr<cuda::EmulatedDevice>> devices;
};

inline constexpr size_t kChunk = 29;
inline constexpr size_t kCacheBytes = 8 << 20;

inline EngineOptions on_gpu(EngineOptions options, std::string device = "cuda") {
  options.threads = 1;
  options.chunk_tokens = kChunk;
  options.cache_bytes = options.snapshot_bytes = kCacheBytes;
  options.device = std::move(device);
  return options;
}

inline GpuShare place_on_one(Model& model, const EngineOptions& options, size_t budget,
                             const GpuCompanions& companions = {}) {
  return place_on_gpus(model, options, {&budget, 1}, companions).shares.at(0);
}

// A budget that leaves `missing_bytes` of the weights without room.
inline size_t budget_lacking(const Checkpoint& checkpoint, const EngineOptions& options,
                             size_t missing_bytes) {
  Model model = inspect_model(checkpoint, {.kv = options.kv});
  const GpuShare plan = place_on_one(model, options, SIZE_MAX);
  return plan.scratch_bytes + 2 * kCacheBytes + plan.weight_bytes -
         std::min(missing_bytes, plan.weight_bytes);
}

inline Engine emulated_engine(const std::filesystem::path& model, const EngineOptions& options,
                              std::string* notices = nullptr,
                              std::shared_ptr<Host> host = std::make_shared<EmulatingHost>()) {
  const auto notice = [notices](std::string_view text) {
    if (notices != nullptr) *notices += text;
  };
  return Engine(model.string(), options, {.notice = notice, .host = std::move(host)});
}

}  // namespace lockstep
