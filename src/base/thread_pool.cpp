#include "base/thread_pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <csignal>
#include <fstream>
#include <set>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/memory.h"

namespace lockstep {
namespace {

// A wait spins briefly, then offers its core to others. A worker with no job sleeps in the end.
constexpr size_t kSpinsBeforeYield = 256;
constexpr size_t kSpinsBeforeSleep = 4096;

void wait_a_moment(size_t spins) {
  if (spins >= kSpinsBeforeYield) return std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

size_t checked_thread_count(size_t threads) {
  if (threads < 1 || threads > kMaxThreads) {
    fail(ErrorKind::kInvalidArgument, "expected 1 to {} threads, found {}", kMaxThreads, threads);
  }
  return threads;
}

}  // namespace

size_t available_cores() {
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
    return std::clamp<size_t>(std::thread::hardware_concurrency(), 1, kMaxThreads);
  }
  std::set<size_t> cores;  // each by its first hardware thread
  for (size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    std::ifstream siblings(
        fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
    size_t first = 0;
    cores.insert(siblings >> first ? first : cpu);
  }
  size_t count = cores.size();
  size_t quota = 0;
  size_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    count = std::min(count, divide_up(quota, period));
  }
  return std::clamp<size_t>(count, 1, kMaxThreads);
}

ThreadPool::ThreadPool(size_t threads) : shares_(checked_thread_count(threads)) {
  try {
    for (size_t thread = 1; thread < threads; ++thread) {
      workers_.emplace_back([this, thread] { serve(thread); });
    }
  } catch (const std::system_error& error) {
    stop();
    fail_system(error.code().value(), "start", fmt::format("{} threads", threads));
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  announce();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::announce() {
  ++generation_;
  if (sleepers_ > 0) generation_.notify_all();
}

void ThreadPool::run(size_t count, Task task) {
  if (count <= 1 || workers_.empty()) {
    for (size_t i = 0; i < count; ++i) task(i, 0);
    return;
  }
  LOCKSTEP_CHECK(count <= UINT32_MAX);
  task_ = &task;
  unfinished_.store(count, std::memory_order_relaxed);
  for (size_t thread = 0; thread < threads(); ++thread) {
    const uint64_t first = count * thread / threads();
    const uint64_t end = count * (thread + 1) / threads();
    shares_[thread].tasks.store(first | end << 32, std::memory_order_release);
  }
  announce();
  drain(0);
  for (size_t spins = 0; unfinished_.load(std::memory_order_acquire) > 0; ++spins) {
    wait_a_moment(spins);
  }
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

std::optional<size_t> ThreadPool::claim(Share& share, bool from_front) {
  uint64_t tasks = share.tasks.load(std::memory_order_relaxed);
  for (;;) {
    const uint64_t first = tasks & UINT32_MAX;
    const uint64_t end = tasks >> 32;
    if (first == end) return std::nullopt;
    const uint64_t rest = from_front ? tasks + 1 : tasks - (uint64_t{1} << 32);
    if (share.tasks.compare_exchange_weak(tasks, rest, std::memory_order_acquire)) {
      return from_front ? first : end - 1;
    }
  }
}

void ThreadPool::drain(size_t thread) {
  size_t finished = 0;
  for (size_t distance = 0; distance < threads(); ++distance) {
    Share& share = shares_[(thread + distance) % threads()];
    while (const std::optional<size_t> task = claim(share, distance == 0)) {
      try {
        (*task_)(*task, thread);
      } catch (...) {
        const std::lock_guard lock(failure_mutex_);
        if (!failure_) failure_ = std::current_exception();
      }
      ++finished;
    }
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::serve(size_t thread) {
  sigset_t interrupts;  // these belong to the host program's threads
  sigemptyset(&interrupts);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGWINCH}) sigaddset(&interrupts, signal);
  ::pthread_sigmask(SIG_BLOCK, &interrupts, nullptr);

  const StandardFloatMode float_mode;
  for (uint32_t seen = 0;;) {
    for (size_t spins = 0; generation_ == seen; ++spins) {
      if (spins < kSpinsBeforeSleep) {
        wait_a_moment(spins);
        continue;
      }
      ++sleepers_;
      generation_.wait(seen);
      --sleepers_;
    }
    seen = generation_;
    if (stopping_) return;
    drain(thread);
  }
}

}  // namespace lockstep
