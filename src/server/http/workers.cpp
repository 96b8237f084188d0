#include "server/http/workers.h"

#include <chrono>
#include <new>

#include "base/platform/stack.h"
#include "base/platform/system.h"

namespace lockstep::http {

void Task::run(Handler& handler) {
  try {
    if (step == Step::kAnswer) {
      if (!request.abandoned.stop_requested()) response = handler.answer(request);
    } else if (response.later) {
      response = std::exchange(response.later, nullptr)(request);
      if (response.source) request.wake();  // for its first pull
    } else {
      std::string().swap(response.body);  // the connection has sent it
      if (step == Step::kKeepAlive) response.source->keep_alive(response);
      if (step == Step::kPull && response.source->pull(response)) response.source.reset();
    }
  } catch (const std::bad_alloc&) {
    response.source.reset();
    is_out_of_memory = true;
  }
  if (!response.later) std::string().swap(request.body);
}

Workers::Workers(size_t threads, std::function<void(Tasks&)> work) : work_(std::move(work)) {
  while (threads_.size() < threads)
    threads_.emplace_back(
        [this](const std::stop_token& stop) { run_with_large_stack([&] { serve(stop); }); });
}

void Workers::add(Tasks& tasks) {
  const std::lock_guard lock(mutex_);
  waiting_.splice(waiting_.end(), tasks);
  added_.notify_one();
}

void Workers::stop() {
  for (std::jthread& thread : threads_) thread.request_stop();
  threads_.clear();
  waiting_.clear();
}

// A thread that has had a moment's rest gives back the memory that its requests have left free.
void Workers::serve(const std::stop_token& stop) {
  constexpr std::chrono::seconds kRest(1);
  const auto has_work = [&] { return !waiting_.empty(); };
  while (!stop.stop_requested()) {
    Tasks task;
    {
      std::unique_lock lock(mutex_);
      if (!added_.wait_for(lock, stop, kRest, has_work)) {
        lock.unlock();
        return_free_pages();
        lock.lock();
      }
      if (!added_.wait(lock, stop, has_work)) return;
      task.splice(task.end(), waiting_, waiting_.begin());
    }
    work_(task);
  }
}

}  // namespace lockstep::http
