// Noticing writes to open files, whatever the writer then does to their times.
#pragma once

#include <memory>

#include "base/platform/file.h"

namespace lockstep {

// The system gives each user only about a hundred of these, so files that belong together share
// one. It sees neither a write through a mapping nor one from another machine.
// Windows has a better way: while a file is watched there, nobody can open it for writing.
class WriteWatch {
 public:
  WriteWatch();
  WriteWatch(const WriteWatch&) = delete;
  WriteWatch& operator=(const WriteWatch&) = delete;
  ~WriteWatch();

  // False if the system refuses to watch the file.
  [[nodiscard]] bool add(const File& file);
  // Whether any of the files has been written to since it was added. Any thread may ask.
  [[nodiscard]] bool has_seen_write() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep
