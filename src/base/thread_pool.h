// Runs numbered tasks on a fixed set of threads.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "base/function_ref.h"

namespace lockstep {

inline constexpr size_t kMaxThreads = 1024;

// The physical cores that this process may use, within its affinity mask and cgroup quota, but
// none that is far slower than the best.
size_t available_cores();

// Each thread starts on its own range of consecutive tasks, so that it reads memory in order, and
// then steals from the far end of the other ranges. A job ends as soon as its tasks are done, so it
// never waits for an idle thread that the system has not scheduled.
class ThreadPool {
 public:
  using Task = FunctionRef<void(size_t task, size_t thread)>;

  // `threads` includes the caller's.
  explicit ThreadPool(size_t threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  virtual ~ThreadPool();

  [[nodiscard]] size_t threads() const { return ranges_.size(); }

  // Calls `task` once for each of 0..count-1, and rethrows an exception of theirs at the end.
  // The caller runs tasks too, as thread 0. Several callers take turns, in order of arrival.
  virtual void run(size_t count, Task task);

 protected:
  struct WithoutWorkers {};
  ThreadPool(size_t threads, WithoutWorkers tag);

  // Where a thread's own range starts.
  static size_t first_task(size_t count, size_t threads, size_t thread) {
    return (count * thread + threads - 1) / threads;
  }

 private:
  // The first and one past the last unclaimed task, in the low and high halves.
  struct alignas(64) TaskRange {
    std::atomic<uint64_t> tasks = 0;
  };

  // The marks are one more cache line for the cores to pass around in every job. A few threads are
  // better off reading each other's ranges.
  [[nodiscard]] bool marks_open_ranges() const { return threads() > 8; }
  std::optional<size_t> claim(size_t owner, bool from_front);
  [[nodiscard]] std::optional<size_t> next_open_range(size_t thread) const;
  void drain(size_t thread);
  void serve(size_t thread);
  void announce();

  std::vector<TaskRange> ranges_;
  std::vector<std::thread> workers_;
  const Task* task_ = nullptr;  // read only by the holder of a claimed task
  std::atomic<uint32_t> next_ticket_ = 0;
  std::atomic<uint32_t> serving_ticket_ = 0;
  std::mutex failure_mutex_;
  std::exception_ptr failure_;
  // A bit for each range that has unclaimed tasks, so that a thief need not read all the ranges.
  alignas(64) std::atomic<uint64_t> open_ranges_[kMaxThreads / 64] = {};
  alignas(64) std::atomic<size_t> unfinished_ = 0;
  alignas(64) std::atomic<uint32_t> generation_ = 0;
  std::atomic<uint32_t> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
};

}  // namespace lockstep
