#include "base/platform/write_watch.h"

#include "base/platform/windows/win32.h"

#include <vector>

namespace lockstep {

struct WriteWatch::State {
  std::vector<OwnedHandle> guards;
};

WriteWatch::WriteWatch() : state_(std::make_unique<State>()) {}
WriteWatch::~WriteWatch() = default;

// A handle that does not share writing keeps every writer out. It is refused if one is already in.
bool WriteWatch::add(const File& file) {
  const OwnedHandle& guard = state_->guards.emplace_back(
      ::ReOpenFile(handle_of(file), GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE, 0));
  return guard.get() != INVALID_HANDLE_VALUE;
}

bool WriteWatch::has_seen_write() const { return false; }

}  // namespace lockstep
