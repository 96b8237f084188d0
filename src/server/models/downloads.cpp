#include "server/models/downloads.h"

#include "base/cancellation.h"
#include "base/error.h"
#include "base/stopwatch.h"
#include "engine/loading/open_model.h"
#include "server/api_error.h"

namespace lockstep::server {

struct Downloads::Job {
  std::mutex mutex;
  State state;

  State read() {
    const std::lock_guard lock(mutex);
    return state;
  }

  void run(const std::string& hub_id, const std::function<void()>& wake,
           const std::stop_token& stop) {
    constexpr double kReportSeconds = 0.1;
    Stopwatch since_report;
    const auto report = [&](const Progress& progress) {
      if (stop.stop_requested()) throw Cancelled();
      if (progress.done < progress.total && since_report.seconds() < kReportSeconds) return;
      since_report = {};
      {
        const std::lock_guard lock(mutex);
        state = {std::string(progress.label), progress.done, progress.total};
      }
      wake();
    };
    std::exception_ptr failure;
    try {
      fetch_model(hub_id, {.refresh = true, .progress = report}, ModelUse::kServed);
    } catch (...) {
      failure = std::current_exception();
    }
    {
      const std::lock_guard lock(mutex);
      state.has_ended = true;
      state.failure = failure;
    }
    wake();
  }
};

Downloads::Watcher Downloads::start(const std::string& hub_id, std::function<void()> wake) {
  constexpr size_t kMaxDownloads = 4;
  const std::lock_guard lock(mutex_);
  jobs_.remove_if([](const auto& entry) { return entry.first->read().has_ended; });
  if (jobs_.size() == kMaxDownloads)
    throw ApiError(429, fmt::format("{} downloads are running; try again later", kMaxDownloads));
  const auto job = std::make_shared<Job>();
  std::jthread thread([job, hub_id, wake = std::move(wake)](const std::stop_token& stop) {
    job->run(hub_id, wake, stop);
  });
  const std::shared_ptr<void> interest(
      nullptr, [stop = thread.get_stop_source()](void*) mutable { stop.request_stop(); });
  jobs_.emplace_back(job, std::move(thread));
  return [job, interest] { return job->read(); };
}

}  // namespace lockstep::server
