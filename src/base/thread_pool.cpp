#include "base/thread_pool.h"

#include <algorithm>
#include <bit>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/platform/cpu.h"
#include "base/platform/signals.h"
#include "base/platform/waiting.h"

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

size_t available_cores() { return std::clamp<size_t>(allowed_cores(), 1, kMaxThreads); }

ThreadPool::ThreadPool(size_t threads, WithoutWorkers /*tag*/)
    : ranges_(checked_thread_count(threads)) {}

ThreadPool::ThreadPool(size_t threads) : ThreadPool(threads, WithoutWorkers()) {
  try {
    for (size_t thread = 1; thread < threads; ++thread) {
      workers_.emplace_back([this, thread] { serve(thread); });
    }
  } catch (const std::system_error& error) {
    fail_system(error.code(), "start", fmt::format("{} threads", threads));
  }
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  announce();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::announce() {
  ++generation_;
  if (sleepers_ > 0) wake_all(generation_);
}

void ThreadPool::run(size_t count, Task task) {
  if (count <= 1 || workers_.empty()) {
    for (size_t i = 0; i < count; ++i) task(i, 0);
    return;
  }
  LOCKSTEP_CHECK(count <= UINT32_MAX);
  const uint32_t ticket = next_ticket_++;
  for (uint32_t serving = 0; (serving = serving_ticket_) != ticket;)
    wait_for_change(serving_ticket_, serving);
  task_ = &task;
  unfinished_.store(count, std::memory_order_relaxed);
  // A worker that is late for the last job may claim a task as soon as its range is stored, and
  // then clears the range's bit. So the bits are set first.
  for (size_t base = 0; marks_open_ranges() && base < threads(); base += 64) {
    uint64_t open = 0;
    for (size_t thread = base; thread < std::min(threads(), base + 64); ++thread) {
      if (first_task(count, threads(), thread) < first_task(count, threads(), thread + 1))
        open |= uint64_t{1} << (thread - base);
    }
    open_ranges_[base / 64].store(open, std::memory_order_relaxed);
  }
  for (size_t thread = 0; thread < threads(); ++thread) {
    const uint64_t first = first_task(count, threads(), thread);
    const uint64_t end = first_task(count, threads(), thread + 1);
    if (first < end) ranges_[thread].tasks.store(first | end << 32, std::memory_order_release);
  }
  announce();
  drain(0);
  for (size_t spins = 0; unfinished_.load(std::memory_order_acquire) > 0; ++spins) {
    wait_a_moment(spins);
  }
  const std::exception_ptr failure = std::exchange(failure_, nullptr);
  if (++serving_ticket_ != next_ticket_) wake_all(serving_ticket_);
  if (failure) std::rethrow_exception(failure);
}

std::optional<size_t> ThreadPool::claim(size_t owner, bool from_front) {
  std::atomic<uint64_t>& range = ranges_[owner].tasks;
  uint64_t tasks = range.load(std::memory_order_relaxed);
  for (;;) {
    const uint64_t first = tasks & UINT32_MAX;
    const uint64_t end = tasks >> 32;
    if (first == end) return std::nullopt;
    const uint64_t rest = from_front ? tasks + 1 : tasks - (uint64_t{1} << 32);
    if (!range.compare_exchange_weak(tasks, rest, std::memory_order_acquire)) continue;
    if (first + 1 == end && marks_open_ranges())
      open_ranges_[owner / 64].fetch_and(~(uint64_t{1} << owner % 64), std::memory_order_relaxed);
    return from_front ? first : end - 1;
  }
}

// The first from `thread` on.
std::optional<size_t> ThreadPool::next_open_range(size_t thread) const {
  if (!marks_open_ranges()) return thread;
  for (size_t word = thread / 64; word * 64 < threads(); ++word) {
    uint64_t open = open_ranges_[word].load(std::memory_order_relaxed);
    if (word == thread / 64) open &= ~uint64_t{0} << thread % 64;
    if (open != 0) return word * 64 + std::countr_zero(open);
  }
  return std::nullopt;
}

// It goes once round the ranges, starting from its own.
void ThreadPool::drain(size_t thread) {
  size_t finished = 0;
  const auto empty = [&](size_t owner) {
    while (const std::optional<size_t> task = claim(owner, owner == thread)) {
      try {
        (*task_)(*task, thread);
      } catch (...) {
        const std::lock_guard lock(failure_mutex_);
        if (!failure_) failure_ = std::current_exception();
      }
      ++finished;
    }
  };
  empty(thread);
  for (const auto& [first, end] : {std::pair(thread + 1, threads()), {0, thread}}) {
    for (auto owner = next_open_range(first); owner && *owner < end;
         owner = next_open_range(*owner + 1))
      empty(*owner);
  }
  if (finished > 0) unfinished_.fetch_sub(finished, std::memory_order_release);
}

void ThreadPool::serve(size_t thread) {
  block_interrupts_on_this_thread();
  allow_bus_errors_on_this_thread();
  const StandardFloatMode float_mode;
  for (uint32_t seen = 0;;) {
    for (size_t spins = 0; generation_ == seen; ++spins) {
      if (spins < kSpinsBeforeSleep) {
        wait_a_moment(spins);
        continue;
      }
      ++sleepers_;
      wait_for_change(generation_, seen);
      --sleepers_;
    }
    seen = generation_;
    if (stopping_) return;
    drain(thread);
  }
}

}  // namespace lockstep
