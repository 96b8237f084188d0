#include "engine/step_loop.h"

#include <utility>

namespace lockstep {

StepLoop::StepLoop(Runtime& runtime, Speculator& speculator, const SchedulerOptions& options)
    : runtime_(runtime),
      speculator_(speculator),
      pools_(runtime.model().state),
      scheduler_(pools_, options),
      scores_(options.prefix_cache ? std::make_unique<ScoreMemory>() : nullptr),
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
      speculations_.clear();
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
      jobs_[scheduler_.submit(job->submission(scores_.get()))].swap(job);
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
  add_drafts(step);
  const Stopwatch stopwatch;
  runtime_.forward(step.spans,
                   [&](const LogitsRow& row) { jobs_.at(step.requests[row.span])->take(row); });
  std::vector<size_t> accepted;
  accepted.reserve(step.spans.size());
  for (const RequestId id : step.requests) accepted.push_back(jobs_.at(id)->accepted_drafts());
  runtime_.settle_drafts(step.spans, accepted);
  speculator_.time_step(step.spans, stopwatch.seconds());
  scheduler_.complete();
  ++steps_;

  size_t first_row = 0;
  for (size_t i = 0; i < step.spans.size(); ++i) {
    const Span& span = step.spans[i];
    const RequestId id = step.requests[i];
    const size_t kept = span.tokens.size() - span.draft_rows + accepted[i];
    computed_tokens_ += kept;
    Job& job = *jobs_.at(id);
    job.report_progress(span.sequence->end());
    if (const std::optional<TokenId> token = job.next_token()) scheduler_.append(id, *token);
    if (const auto found = speculations_.find(id); found != speculations_.end())
      found->second.observe(scheduler_.tokens(id), span.start, runtime_.tapped(), first_row, kept);
    first_row += span.tokens.size();
  }
}

void StepLoop::add_drafts(const Step& step) {
  StepPlan plan = speculator_.plan_for(step.spans);
  for (size_t i = 0; i < step.spans.size(); ++i) {
    const RequestId id = step.requests[i];
    Job& job = *jobs_.at(id);
    job.expect({});
    if (!speculator_.has_drafters() || !job.request().allows_drafts) continue;
    const std::span<const TokenId> tokens = scheduler_.tokens(id);
    Speculation& speculation =
        speculations_.try_emplace(id, speculator_, job.request().cache_salt, tokens.size())
            .first->second;
    const size_t rows = scheduler_.rows_for_drafts(i);
    if (rows == 0 || job.room_for_drafts() == 0) continue;
    const auto guess = [&](std::span<const float> logits, Position position) {
      return job.guess(logits, position);
    };
    const auto review = [&](Position position, std::vector<TokenId>& drafts) {
      job.review(position, drafts);
    };
    const std::vector<TokenId> drafts =
        speculation.draft(tokens, std::min(rows, job.room_for_drafts()), guess, review, plan);
    const size_t count = scheduler_.add_drafts(i, drafts);
    job.expect(step.spans[i].tokens.last(count));
  }
}

// The statistics are settled before a job's owner hears of its end.
void StepLoop::retire_ended() {
  for (auto entry = jobs_.begin(); entry != jobs_.end();) {
    if (!entry->second->is_over()) {
      ++entry;
      continue;
    }
    if (auto speculation = speculations_.extract(entry->first))
      speculation.mapped().finish(scheduler_.tokens(entry->first));
    if (scores_) entry->second->leave_scores(*scores_, scheduler_.tokens(entry->first));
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
