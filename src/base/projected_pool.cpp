#include "base/projected_pool.h"

#include <algorithm>
#include <utility>

#include "base/stopwatch.h"

namespace lockstep {

void ProjectedPool::run(size_t count, Task task) {
  if (count <= 1 || threads() == 1) return ThreadPool::run(count, task);
  const Stopwatch job;
  task_seconds_.resize(count);
  double elapsed = 0;
  for (size_t thread = 0, i = 0; thread < threads(); ++thread) {
    for (; i < first_task(count, threads(), thread + 1); ++i) {
      task(i, thread);
      const double now = job.seconds();
      task_seconds_[i] = now - std::exchange(elapsed, now);
    }
  }
  record_.projected_seconds += makespan(task_seconds_, threads()) + kJobSeconds;
  ++record_.jobs;
  record_.tasks += count;
  record_.seconds += job.seconds();
}

ProjectedPool::Record ProjectedPool::take_record() { return std::exchange(record_, {}); }

double ProjectedPool::makespan(const std::vector<double>& task_seconds, size_t threads) {
  std::vector<double> clocks(threads);
  std::vector<std::pair<size_t, size_t>> ranges(threads);
  for (size_t thread = 0; thread < threads; ++thread) {
    ranges[thread] = {first_task(task_seconds.size(), threads, thread),
                      first_task(task_seconds.size(), threads, thread + 1)};
  }
  for (size_t left = task_seconds.size(); left > 0; --left) {
    const size_t thread = std::ranges::min_element(clocks) - clocks.begin();
    size_t owner = thread;
    while (ranges[owner].first == ranges[owner].second) owner = (owner + 1) % threads;
    clocks[thread] +=
        task_seconds[owner == thread ? ranges[owner].first++ : --ranges[owner].second];
  }
  return std::ranges::max(clocks);
}

}  // namespace lockstep
