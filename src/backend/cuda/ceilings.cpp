// The most that a GPU can read and multiply in a second, to judge a profile by.
#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/queue.h"
#include "base/stopwatch.h"

namespace lockstep {

Work measure_cuda_ceilings(std::shared_ptr<cuda::Device> device) {
  using namespace cuda;
  Queue queue(std::move(device));
  const size_t bytes = std::min<size_t>(1 << 30, queue.properties().free_bytes / 16 / 16 * 16);
  Scratch memory(queue);
  auto* data = memory.get<std::byte>(bytes);
  auto* sink = reinterpret_cast<uint32_t*>(data);
  memory.poison();

  const Grid grid = {to_u32(8 * queue.properties().multiprocessors)};
  const auto best_rate = [&](const auto& arguments, double work) {
    constexpr size_t kRuns = 4;
    constexpr size_t kLaunches = 8;
    double best = 0;
    for (size_t run = 0; run < kRuns; ++run) {
      const Stopwatch stopwatch;
      for (size_t i = 0; i < kLaunches; ++i) queue.launch(grid, arguments);
      queue.download(nullptr, nullptr, 0);
      best = std::max(best, kLaunches * work / stopwatch.seconds());
    }
    return best;
  };
  constexpr uint32_t kSteps = 4096;
  constexpr double kInTensorProduct = 16 * 8 * 32;
  const double thread_steps = 1.0 * grid.blocks_x * grid.threads * kSteps * kProbeChains;
  return {best_rate(ProbeReads{data, bytes, sink}, static_cast<double>(bytes)),
          best_rate(ProbeArithmetic{kSteps, true, sink},
                    thread_steps / kWarpThreads * kInTensorProduct),
          best_rate(ProbeArithmetic{kSteps, false, sink}, thread_steps)};
}

}  // namespace lockstep
