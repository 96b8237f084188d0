// Projects a program's time on more cores than this machine has.
#pragma once

#include <vector>

#include "base/thread_pool.h"

namespace lockstep {

// It claims to have many threads, so work is cut as it would be for them, but it runs each task on
// the caller's thread and times it. It then plays the job through on paper, with ThreadPool's rule
// for taking tasks. That shows serial time and uneven tasks, and not the limits of memory or
// caches.
class ProjectedPool final : public ThreadPool {
 public:
  // What it is assumed to take to tell many threads of a job and to hear back from them.
  static constexpr double kJobSeconds = 2e-6;

  struct Record {
    size_t jobs = 0;
    size_t tasks = 0;
    double seconds = 0;            // that the jobs took here
    double projected_seconds = 0;  // that they would take
  };

  explicit ProjectedPool(size_t threads) : ThreadPool(threads, WithoutWorkers()) {}

  void run(size_t count, Task task) override;
  // Of the jobs since the last call. All other time is serial.
  Record take_record();

  // When the last of the threads would finish tasks that take so long.
  static double makespan(const std::vector<double>& task_seconds, size_t threads);

 private:
  Record record_;
  std::vector<double> task_seconds_;
};

}  // namespace lockstep
