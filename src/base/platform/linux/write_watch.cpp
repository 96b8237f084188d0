#include "base/platform/write_watch.h"

#include <fmt/core.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <vector>

#include "base/platform/system.h"

namespace lockstep {

struct WriteWatch::State {
  int descriptor = ::inotify_init1(IN_CLOEXEC);
  int64_t owner = process_id();
  std::vector<int> watches;
};

WriteWatch::WriteWatch() : state_(std::make_unique<State>()) {}

// Closing takes milliseconds unless the watches are removed first. A forked child shares them with
// its parent, so it must leave them.
WriteWatch::~WriteWatch() {
  if (state_->descriptor < 0) return;
  if (process_id() == state_->owner) {
    for (const int watch : state_->watches) ::inotify_rm_watch(state_->descriptor, watch);
  }
  ::close(state_->descriptor);
}

// The file's own name may already stand for another file.
bool WriteWatch::add(const File& file) {
  const std::string path = fmt::format("/proc/self/fd/{}", file.descriptor());
  const int watch = ::inotify_add_watch(state_->descriptor, path.c_str(), IN_MODIFY);
  if (watch >= 0) state_->watches.push_back(watch);
  return watch >= 0;
}

// The events are never read, so the answer lasts, and no thread can take it from another.
bool WriteWatch::has_seen_write() const {
  int waiting_bytes = 0;
  return ::ioctl(state_->descriptor, FIONREAD, &waiting_bytes) != 0 || waiting_bytes > 0;
}

}  // namespace lockstep
