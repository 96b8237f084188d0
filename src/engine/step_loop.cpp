#include "engine/step_loop.h"

#include <utility>

namespace lockstep {

StepLoop::StepLoop(Runtime& runtime, const SchedulerOptions& options)
    : runtime_(runtime),
      pools_(runtime.model().state),
      scheduler_(pools_, options),
      thread_([this] { run(); }) {}

StepLoop::~StepLoop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  ordered_.notify_one();
  thread_.join();
}

void StepLoop::add(std::vector<std::unique_ptr<Job>> jobs) {
  const std::lock_guard lock(mutex_);
  for (std::unique_ptr<Job>& job : jobs) arrivals_.push_back(std::move(job));
  ordered_.notify_one();
}

void StepLoop::edit_cache(const std::function<void(PrefixTree&)>& work) {
  std::unique_lock lock(mutex_);
  std::future<void> done = edits_
                               .emplace_back([&] {
                                 work(scheduler_.tree());
                                 update_stats();
                               })
                               .get_future();
  ordered_.notify_one();
  lock.unlock();
  done.get();
}

EngineStats StepLoop::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

void StepLoop::run() {
  for (bool goes_on = true; goes_on;) {
    try {
      goes_on = take_orders();
      retire_ended();
      if (!jobs_.empty()) step();
    } catch (...) {
      // The system refused memory, or a check failed. No state can be trusted after half a step.
      scheduler_.reset();
      update_stats();
      for (auto& [id, job] : std::exchange(jobs_, {})) {
        job->fail(std::current_exception());
        job->close({});
      }
    }
  }
}

// Waits while there is nothing to do. Returns false once the loop is to end.
bool StepLoop::take_orders() {
  std::unique_lock lock(mutex_);
  ordered_.wait(
      lock, [&] { return stopping_ || !jobs_.empty() || !arrivals_.empty() || !edits_.empty(); });
  std::vector<std::unique_ptr<Job>> arrivals = std::exchange(arrivals_, {});
  std::vector<std::packaged_task<void()>> edits = std::exchange(edits_, {});
  const bool stopping = stopping_;
  lock.unlock();

  for (std::packaged_task<void()>& edit : edits) edit();
  for (std::unique_ptr<Job>& job : arrivals) {
    try {
      jobs_[scheduler_.submit(job->submission())].swap(job);
    } catch (...) {
      job->fail(std::current_exception());
      job->close({});
    }
  }
  if (!stopping) return true;
  for (const auto& [id, job] : jobs_) job->channel()->cancel();
  return false;
}

void StepLoop::step() {
  const Step& step = scheduler_.schedule();
  update_stats();
  runtime_.forward(step.spans,
                   [&](const LogitsRow& row) { jobs_.at(step.requests[row.span])->take(row); });
  scheduler_.complete();
  ++steps_;
  for (size_t i = 0; i < step.spans.size(); ++i) {
    computed_tokens_ += step.spans[i].tokens.size();
    Job& job = *jobs_.at(step.requests[i]);
    job.report_progress(step.spans[i].sequence->end());
    if (const std::optional<TokenId> token = job.next_token())
      scheduler_.append(step.requests[i], *token);
  }
}

// The statistics are settled before a job's owner hears of its end.
void StepLoop::retire_ended() {
  for (auto entry = jobs_.begin(); entry != jobs_.end();) {
    if (!entry->second->is_over()) {
      ++entry;
      continue;
    }
    const Usage usage = scheduler_.finish(entry->first);
    update_stats();
    entry->second->close(usage);
    entry = jobs_.erase(entry);
  }
  update_stats();
}

void StepLoop::update_stats() {
  const size_t pages = pools_.pages.pages_in_use();
  const bool is_idle = scheduler_.running() + scheduler_.waiting() == 0;
  if (is_idle) leaked_pages_ = scheduler_.tree().pages_elsewhere(pools_);
  const std::lock_guard lock(mutex_);
  stats_ = {.running = scheduler_.running(),
            .waiting = scheduler_.waiting(),
            .pages = pages,
            .page_bytes = pages * pools_.pages.page_bytes(),
            .snapshots = scheduler_.tree().snapshots(),
            .snapshot_bytes = scheduler_.tree().snapshot_bytes(),
            .steps = steps_,
            .computed_tokens = computed_tokens_,
            .leaked_pages = leaked_pages_};
}

}  // namespace lockstep
