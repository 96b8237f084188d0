// A value that is made when a thread first needs it.
#pragma once

#include <mutex>
#include <optional>

namespace lockstep {

template <class T>
class Lazy {
 public:
  // If `make` throws, the next call tries again.
  template <class Make>
  const T& get(const Make& make) const {
    const std::lock_guard lock(mutex_);
    if (!value_) value_.emplace(make());
    return *value_;
  }

 private:
  mutable std::mutex mutex_;
  mutable std::optional<T> value_;
};

}  // namespace lockstep
