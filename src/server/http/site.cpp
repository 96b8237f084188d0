#include "server/http/site.h"

#include <fmt/core.h>

#include <algorithm>

#include "server/http/connection.h"

namespace lockstep::http {
namespace {

constexpr size_t kReaderThreads = 4;
constexpr size_t kWriterThreads = 2;

// The model and the stores need files too.
size_t connections_allowed() {
  constexpr size_t kOtherFiles = 128;
  const size_t files = allow_open_files(4 * kMaxRequests);
  return std::min(kMaxConnections, files - std::min(kOtherFiles, files / 2));
}

}  // namespace

Site::Site(Options site_options)
    : options(std::move(site_options)),
      max_connections(connections_allowed()),
      max_requests(max_connections * kMaxRequests / kMaxConnections),
      readers_(kReaderThreads, [this](Tasks& task) { work_on(task); }),
      writers_(kWriterThreads, [this](Tasks& task) { work_on(task); }) {}

std::string Site::new_request_id() { return fmt::format("{:016x}", request_ids_.bits()); }

void Site::delegate(Tasks& task, Task::Step step) {
  task.front().step = step;
  const bool reads =
      step == Task::Step::kAnswer || (step == Task::Step::kPull && task.front().response.later);
  (reads ? readers_ : writers_).add(task);
}

void Site::discard(Tasks& task) {
  if (task.empty()) return;
  held_body_bytes -= std::exchange(task.front().held_body_bytes, 0);
  const Response& response = task.front().response;
  if (!response.source && !response.later && response.body.capacity() <= kSmallReplyBytes)
    return task.clear();
  delegate(task, Task::Step::kDiscard);
}

void Site::work_on(Tasks& task) {
  if (task.front().step == Task::Step::kDiscard) return;
  task.front().run(*handler);
  {
    const std::lock_guard lock(finished_mutex_);
    finished_.splice(finished_.end(), task);
  }
  doorbell->ring([this] { collect(); });
}

void Site::collect() {
  Tasks finished;
  {
    const std::lock_guard lock(finished_mutex_);
    finished.swap(finished_);
  }
  while (!finished.empty()) {
    Tasks task;
    task.splice(task.end(), finished, finished.begin());
    // A request that is put off still has its body.
    if (!task.front().response.later)
      held_body_bytes -= std::exchange(task.front().held_body_bytes, 0);
    if (const auto connection = task.front().connection.lock()) connection->take_back(task);
    discard(task);
  }
}

void Site::for_each_connection(void (Connection::*action)()) {
  for (Connections* list : {&busy, &idle}) {
    auto next = list->begin();
    for (size_t left = list->size(); left > 0; --left) {
      const std::shared_ptr<Connection> connection = *next++;
      (*connection.*action)();
    }
  }
}

void Site::shut_down() {
  for_each_connection(&Connection::close);
  writers_.stop();
  readers_.stop();
  finished_.clear();
  doorbell->disconnect();
}

}  // namespace lockstep::http
