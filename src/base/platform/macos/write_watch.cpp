#include "base/platform/write_watch.h"

#include <fcntl.h>
#include <sys/event.h>
#include <unistd.h>

#include <vector>

#include "base/platform/system.h"

namespace lockstep {

struct WriteWatch::State {
  int queue = ::kqueue();
  int64_t owner = process_id();  // a forked child does not inherit the queue
  // An event goes with its descriptor, so the watch has descriptors of its own.
  std::vector<int> files;
};

WriteWatch::WriteWatch() : state_(std::make_unique<State>()) {}

WriteWatch::~WriteWatch() {
  for (const int file : state_->files) ::close(file);
  if (state_->queue >= 0 && process_id() == state_->owner) ::close(state_->queue);
}

bool WriteWatch::add(const File& file) {
  const int copy = ::fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0);
  if (copy < 0) return false;
  state_->files.push_back(copy);
  struct kevent change {};
  EV_SET(&change, copy, EVFILT_VNODE, EV_ADD, NOTE_WRITE | NOTE_EXTEND, 0, nullptr);
  return ::kevent(state_->queue, &change, 1, nullptr, 0, nullptr) == 0;
}

// Without EV_CLEAR, an event stays in the queue when it is read, so the answer lasts.
bool WriteWatch::has_seen_write() const {
  if (process_id() != state_->owner) return false;
  struct kevent event {};
  const timespec no_wait{};
  return ::kevent(state_->queue, nullptr, 0, &event, 1, &no_wait) != 0;
}

}  // namespace lockstep
