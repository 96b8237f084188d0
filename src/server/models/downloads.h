// Downloads that clients have asked for. Each has a thread, since it can take hours.
#pragma once

#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>

namespace lockstep::server {

// Any thread may call it.
class Downloads {
 public:
  struct State {
    std::string file;  // empty until the first one has begun
    size_t done = 0;
    size_t total = 0;
    bool has_ended = false;
    std::exception_ptr failure;
  };

  // It ends the download when it is destroyed, without waiting. What has arrived is kept.
  using Watcher = std::function<State()>;

  // `wake` is called when the state has changed. Raises 429 if too many are running.
  Watcher start(const std::string& hub_id, std::function<void()> wake);

 private:
  struct Job;

  std::mutex mutex_;
  std::list<std::pair<std::shared_ptr<Job>, std::jthread>> jobs_;
};

}  // namespace lockstep::server
