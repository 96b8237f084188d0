// Pools of more threads than the machine has cores.
#include <gtest/gtest.h>

#include "base/projected_pool.h"

namespace lockstep {
namespace {

TEST(ThreadPool, MoreThreadsThanOneWordOfRangesRunEachTaskOnce) {
  ThreadPool pool(70);
  for (const size_t count : {2, 63, 70, 71, 1000}) {
    std::vector<int> runs(count);
    pool.run(count, [&](size_t task, size_t /*thread*/) { ++runs[task]; });
    EXPECT_EQ(runs, std::vector<int>(count, 1));
  }
}

TEST(ProjectedPool, PlaysAJobThroughWithStealing) {
  EXPECT_EQ(ProjectedPool::makespan({1, 1, 1, 1, 1}, 4), 2);
  EXPECT_EQ(ProjectedPool::makespan({1, 1}, 64), 1);
  EXPECT_EQ(ProjectedPool::makespan({5, 1, 1, 1, 1, 1}, 2), 5);  // the others are stolen
}

TEST(ProjectedPool, RunsEachTaskOnceAndRecordsOnlyJobsThatThreadsWouldShare) {
  ProjectedPool pool(16);
  std::vector<size_t> threads(32);
  pool.run(32, [&](size_t task, size_t thread) { threads[task] += thread; });
  pool.run(1, [](size_t, size_t) {});
  for (size_t task = 0; task < 32; ++task) EXPECT_EQ(threads[task], task / 2);
  const ProjectedPool::Record record = pool.take_record();
  EXPECT_EQ(record.jobs, 1);
  EXPECT_EQ(record.tasks, 32);
  EXPECT_EQ(pool.take_record().jobs, 0);
}

}  // namespace
}  // namespace lockstep
