// What the engines of one process share: the threads, and the ledger of memory.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>

#include "backend/cuda/cuda_backend.h"
#include "base/host_memory.h"
#include "base/thread_pool.h"
#include "engine/host/memory_ledger.h"
#include "lockstep/options.h"

namespace lockstep {

class Host {
 public:
  // It lasts as long as any engine does.
  static std::shared_ptr<Host> of_this_process();

  explicit Host(std::function<size_t()> system_bytes = [] { return available_memory_bytes(); })
      : ledger_(std::move(system_bytes)) {}
  virtual ~Host() = default;

  // Engines that leave the number open take turns on one pool. A program divides the cores among
  // its engines by giving each a number, or an affinity mask, and each then gets a pool of its own.
  virtual std::shared_ptr<ThreadPool> threads(std::optional<size_t> count);
  MemoryLedger& ledger() { return ledger_; }
  // Each engine has its own back end, which its drafters use too.
  virtual std::shared_ptr<Backend> make_backend(Isa isa, std::shared_ptr<ThreadPool> pool);
  // Raises kUnsupported, with the reason, if there is no such GPU to use.
  virtual std::shared_ptr<cuda::Device> open_gpu(int index) { return open_cuda_device(index); }

 private:
  MemoryLedger ledger_;
  std::mutex mutex_;
  std::map<std::set<size_t>, std::weak_ptr<ThreadPool>> pools_;  // by the CPUs that they run on
};

}  // namespace lockstep
