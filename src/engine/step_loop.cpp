#include "engine/step_loop.h"

#include <algorithm>
#include <utility>

namespace lockstep {
namespace {

// A long request's state goes to the stores at each multiple of this, and not only at its end.
constexpr size_t kKeepInterval = 1024;

}  // namespace

StepLoop::StepLoop(Runtime& runtime, Speculator& speculator, const SchedulerOptions& options)
    : runtime_(runtime),
      speculator_(speculator),
      pools_(runtime.model().state),
      scheduler_(pools_, options),
      scores_(options.prefix_cache ? std::make_unique<ScoreMemory>() : nullptr),
      thread_([this] { run(); }) {}

StepLoop::~StepLoop() {
  if (archive_) {
    order([] {}).wait();  // jobs that have arrived are taken in after it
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
  for (std::unique_ptr<Job>& job : jobs) arrivals_.push_back(std::move(job));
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

TransferSetting StepLoop::transfer_setting(std::string shelf) {
  return {std::move(shelf), pools_.layout, store_counts_,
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
  const auto has_orders = [&] { return stopping_ || !arrivals_.empty() || !edits_.empty(); };
  if (jobs_.empty()) ordered_.wait(lock, has_orders);
  // A cancellation sends no order.
  if (std::exchange(is_stalled_, false))
    ordered_.wait_for(lock, std::chrono::milliseconds(20), has_orders);
  std::vector<std::unique_ptr<Job>> arrivals = std::exchange(arrivals_, {});
  std::vector<std::packaged_task<void()>> edits = std::exchange(edits_, {});
  const bool stopping = stopping_;
  lock.unlock();

  for (std::packaged_task<void()>& edit : edits) edit();
  for (std::unique_ptr<Job>& job : arrivals) {
    try {
      Submission submission = job->submission(scores_.get());
      submission.is_held = archive_ || (scores_ && job->can_recall());
      const RequestId id = scheduler_.submit(std::move(submission));
      jobs_[id].swap(job);
      if (archive_ && !jobs_[id]->can_recall() && !is_worth_a_fetch(id)) scheduler_.release(id);
    } catch (...) {
      if (job == nullptr) throw;
      job->fail(std::current_exception());
      job->close({});
    }
  }
  if (!stopping) return true;
  for (const auto& [id, job] : jobs_) job->channel()->cancel();
  return false;
}

// Whether an older request is about to score rows that this one would otherwise compute as well.
bool StepLoop::awaits_scores(RequestId id, Position first) const {
  return std::any_of(jobs_.begin(), jobs_.find(id), [&](const auto& entry) {
    const auto& [other, job] = entry;
    return job->will_score_for(*jobs_.at(id), first) &&
           common_prefix(scheduler_.tokens(other), scheduler_.tokens(id)) >=
               first.index + kLeastAwaitedTokens;
  });
}

bool StepLoop::is_worth_a_fetch(RequestId id) const {
  const CacheKey key = {jobs_.at(id)->request().cache_salt, scheduler_.tokens(id)};
  const Position limit = scheduler_.first_wanted(id);
  return scheduler_.resume_point(key, limit) + kLeastAwaitedTokens <= limit;
}

// Only for those whose turn is near, or what was fetched could be evicted before its use.
void StepLoop::prepare_held() {
  for (const RequestId id : scheduler_.next_held()) {
    if (fetching_.contains(id)) continue;
    Job& job = *jobs_.at(id);
    const CacheKey key = {job.request().cache_salt, scheduler_.tokens(id)};
    if (scores_ && job.can_recall()) {
      scheduler_.want_from(id, job.recall(*scores_, key.tokens));
      if (awaits_scores(id, scheduler_.first_wanted(id))) continue;
    }
    if (!archive_ || !is_worth_a_fetch(id)) {
      scheduler_.release(id);
      continue;
    }
    fetching_.insert(id);
    const Position limit = scheduler_.first_wanted(id);
    const auto release = [this, id] {
      fetching_.erase(id);
      scheduler_.release(id);
    };
    archive_->fetch(
        id, key, scheduler_.resume_point(key, limit), limit,
        [channel = job.channel()] { return !channel->is_cancelled(); },
        [this, release] { order(release); });
  }
}

void StepLoop::step() {
  prepare_held();
  const Step& step = scheduler_.schedule();
  update_stats();
  is_stalled_ = step.spans.empty();
  if (is_stalled_) return;
  add_drafts(step);
  const Stopwatch stopwatch;
  runtime_.forward(step.spans,
                   [&](const LogitsRow& row) { jobs_.at(step.requests[row.span])->take(row); });
  std::vector<size_t> accepted;
  accepted.reserve(step.spans.size());
  for (const RequestId id : step.requests) accepted.push_back(jobs_.at(id)->accepted_drafts());
  runtime_.settle_drafts(step.spans, accepted);
  const double seconds = stopwatch.seconds();
  speculator_.time_step(step.spans, seconds);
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
    if (scores_ && span.start.index + kept == job.prompt_tokens())
      job.leave_scores(*scores_, scheduler_.tokens(id));
    if (archive_ && span.sequence->end().index % kKeepInterval < kept)
      archive_->keep(id, {job.request().cache_salt, scheduler_.tokens(id)});
  }
  if (archive_) archive_->time_prompt(first_row, seconds);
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
    if (archive_)
      archive_->keep(entry->first,
                     {entry->second->request().cache_salt, scheduler_.tokens(entry->first)});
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
