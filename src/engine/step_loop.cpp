#include "engine/step_loop.h"

#include <algorithm>
#include <utility>

#include "models/spreading.h"

namespace lockstep {
namespace {

// A long request's state goes to the stores at each multiple of this, and not only at its end.
constexpr size_t kKeepInterval = 1024;
constexpr size_t kSweptJobs = 512;

}  // namespace

StepLoop::StepLoop(Runtime& runtime, Speculator& speculator, const SchedulerOptions& options)
    : runtime_(runtime),
      speculator_(speculator),
      pools_(runtime.model().state, state_parts(runtime.model())),
      scheduler_(pools_, options),
      intake_(scheduler_, jobs_, options.prefix_cache,
              [this](std::function<void()> work) { order(std::move(work)); }),
      towers_(scheduler_, jobs_, options.prefix_cache, [this] { order([] {}); }),
      thread_([this] { run(); }) {}

void StepLoop::share_budget() {
  runtime_.account().share_budget(runtime_.spare_bytes(0), [this] { order([] {}); });
}

StepLoop::~StepLoop() {
  runtime_.account().share_budget(0, nullptr);
  if (archive_) {
    order([] {}).wait();  // so that the jobs that have arrived are taken in first
    order([&] {
      for (const auto& [id, job] : jobs_) job->channel()->cancel();
      retire_ended();
    }).wait();
    archive_.reset();
  }
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  ordered_.notify_one();
  thread_.join();
}

void StepLoop::add(std::vector<std::unique_ptr<Job>> jobs) {
  const std::lock_guard lock(mutex_);
  arrivals_.insert(arrivals_.end(), std::move_iterator(jobs.begin()),
                   std::move_iterator(jobs.end()));
  ordered_.notify_one();
}

std::future<void> StepLoop::order(std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  ordered_.notify_one();
  return edits_.emplace_back(std::move(work)).get_future();
}

void StepLoop::between_steps(const std::function<void(Scheduler&)>& work) {
  order([&] {
    work(scheduler_);
    update_stats();
  }).get();
}

TransferSetting StepLoop::transfer_setting(std::string model_tag) {
  return {std::move(model_tag), pools_.layout, store_counts_,
          [this](const std::function<void(Scheduler&)>& work) { between_steps(work); }};
}

EngineStats StepLoop::stats() const {
  const std::lock_guard lock(mutex_);
  EngineStats stats = stats_;
  stats.restored_tokens = store_counts_.restored_tokens;
  stats.store_read_bytes = store_counts_.read_bytes;
  stats.store_written_bytes = store_counts_.written_bytes;
  stats.bad_entries = store_counts_.bad_entries;
  stats.store_failures = store_counts_.failures;
  stats.declined_fetches = store_counts_.declined;
  return stats;
}

void StepLoop::run() {
  for (bool goes_on = true; goes_on;) {
    try {
      goes_on = take_orders();
      retire_ended();
      balance_memory();
      if (!jobs_.empty()) step();
    } catch (...) {
      // The system refused memory, a check failed, or the model's file changed. No state can be
      // trusted after half a step.
      recover(std::current_exception());
    }
  }
}

// Even an empty cache needs a little memory. The jobs fail without waiting for it, and free theirs.
void StepLoop::recover(const std::exception_ptr& failure) {
  speculations_.clear();
  towers_.clear();
  for (;;) {
    bool is_reset = false;
    try {
      scheduler_.reset();
      update_stats();
      is_reset = true;
    } catch (const std::bad_alloc&) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    for (auto& [id, job] : std::exchange(jobs_, {})) {
      job->fail(failure);
      job->close({});
    }
    if (is_reset) return;
  }
}

// Waits while there is nothing to do. Returns false once the loop is to end.
bool StepLoop::take_orders() {
  std::unique_lock lock(mutex_);
  const auto has_orders = [&] { return stopping_ || !arrivals_.empty() || !edits_.empty(); };
  if (jobs_.empty()) ordered_.wait(lock, has_orders);
  // A cancellation does not wake this thread, so it looks again soon while every job is held.
  if (std::exchange(is_stalled_, false))
    ordered_.wait_for(lock, std::chrono::milliseconds(20), has_orders);
  std::vector<std::unique_ptr<Job>> arrivals = std::exchange(arrivals_, {});
  std::vector<std::packaged_task<void()>> edits = std::exchange(edits_, {});
  const bool stopping = stopping_;
  lock.unlock();

  for (std::packaged_task<void()>& edit : edits) edit();
  for (std::unique_ptr<Job>& job : arrivals) {
    try {
      intake_.accept(job, archive());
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
  intake_.prepare_held(archive());
  const Step& step = scheduler_.schedule();
  const bool has_tower_work = towers_.serve(step.awaited, archive());
  update_stats();
  is_stalled_ = step.spans.empty() && !has_tower_work;
  if (step.spans.empty()) return;
  runtime_.model().weights->require_unchanged();  // the drafters may read its files too
  const std::vector<Span> spans = add_drafts(step);
  size_t rows = 0;
  for (const Span& span : spans) rows += span.tokens.size();
  Runner& runner = runtime_.runner_for(rows);  // an image that cannot be split may pass the chunk
  const Stopwatch stopwatch;
  // Requests sample side by side, unless one has a callback that must run on this thread.
  const bool has_callback = std::ranges::any_of(
      step.requests, [&](RequestId id) { return jobs_.at(id)->request().on_logits != nullptr; });
  runner.forward(
      spans, [&](const LogitsRow& row) { jobs_.at(step.requests[row.span])->take(row); },
      has_callback ? nullptr : &runtime_.pool());
  std::vector<size_t> accepted;
  accepted.reserve(step.spans.size());
  for (const RequestId id : step.requests) accepted.push_back(jobs_.at(id)->accepted_drafts());
  runner.settle_drafts(spans, accepted);
  const double seconds = stopwatch.seconds();
  speculator_.time_step(step.spans, seconds);
  scheduler_.complete();
  ++steps_;

  for (size_t i = 0; i < step.spans.size(); ++i) {
    const Span& span = step.spans[i];
    const RequestId id = step.requests[i];
    const size_t kept = span.tokens.size() - span.draft_rows + accepted[i];
    computed_tokens_ += kept;
    Job& job = *jobs_.at(id);
    job.report_progress(span.sequence->end());
    if (const std::optional<TokenId> token = job.next_token()) scheduler_.append(id, *token);
    if (const auto found = speculations_.find(id); found != speculations_.end())
      found->second.observe(scheduler_.tokens(id), span, kept);
    if (span.start.index + kept == job.request().prompt.size()) intake_.remember_scores(job);
    if (archive_ && span.sequence->end().index % kKeepInterval < kept)
      archive_->keep(id, scheduler_.key(id));
  }
  if (archive_) archive_->time_prompt(rows, seconds);
}

// Returns the step's spans with their drafts, asking for the hidden states that drafters read.
std::vector<Span> StepLoop::add_drafts(const Step& step) {
  std::vector<DraftWish> wishes;
  std::vector<size_t> wishing_spans;
  size_t room = 0;
  for (size_t i = 0; i < step.spans.size(); ++i) {
    const RequestId id = step.requests[i];
    Job& job = *jobs_.at(id);
    job.expect({});
    if (!speculator_.has_drafters() || !job.request().allows_drafts) continue;
    const std::span<const TokenId> tokens = scheduler_.tokens(id);
    Speculation& speculation = speculations_
                                   .try_emplace(id, speculator_, job.request().cache_salt,
                                                tokens.size(), step.spans[i].media)
                                   .first->second;
    const size_t rows = scheduler_.rows_for_drafts(i);
    if (rows == 0 || job.room_for_drafts() == 0) continue;
    wishes.push_back(
        {speculation, job, *step.spans[i].sequence, tokens, std::min(rows, job.room_for_drafts())});
    wishing_spans.push_back(i);
    room = std::max(room, rows);
  }
  speculator_.draft(step.spans, wishes, room);
  for (size_t w = 0; w < wishes.size(); ++w) {
    const size_t i = wishing_spans[w];
    const size_t count = scheduler_.add_drafts(i, wishes[w].drafts);
    jobs_.at(step.requests[i])->expect(step.spans[i].tokens.last(count));
  }
  std::vector<Span> spans = step.spans;
  for (size_t i = 0; i < spans.size(); ++i) {
    if (const auto found = speculations_.find(step.requests[i]); found != speculations_.end())
      spans[i].hidden = found->second.wanted_hidden();
  }
  return spans;
}

// A queue of more than kSweptJobs is searched for cancellations over several steps, so that a step
// costs no more as the queue grows.
void StepLoop::retire_ended() {
  for (const RequestId id : scheduler_.front()) retire_if_over(jobs_.find(id));
  auto entry = jobs_.lower_bound(swept_to_);
  for (size_t kept = 0; kept < std::min(kSweptJobs, jobs_.size());) {
    const size_t jobs = jobs_.size();
    entry = retire_if_over(entry != jobs_.end() ? entry : jobs_.begin());
    if (jobs_.size() == jobs) ++kept;
  }
  swept_to_ = entry != jobs_.end() ? entry->first : RequestId{};
  update_stats();
}

// Returns the next entry. The statistics are settled before a job's owner hears of its end.
Jobs::iterator StepLoop::retire_if_over(Jobs::iterator entry) {
  const auto& [id, job] = *entry;
  if (!job->is_over()) return std::next(entry);
  if (auto speculation = speculations_.extract(id))
    speculation.mapped().finish(scheduler_.tokens(id));
  intake_.remember_scores(*job);
  if (archive_) archive_->keep(id, scheduler_.key(id));
  const Usage usage = scheduler_.finish(id);
  towers_.forget(id);
  update_stats();
  job->close(usage);
  return jobs_.erase(entry);
}

void StepLoop::balance_memory() {
  const size_t excess = runtime_.account().report_state(pools_.resident_bytes());
  if (excess == 0) return;
  scheduler_.release_memory(excess);
  runtime_.account().report_state(pools_.resident_bytes());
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
            .leaked_pages = leaked_pages_,
            .tower_passes = towers_.passes()};
}

}  // namespace lockstep
