// A cache by digest that evicts its least recently used values.
#pragma once

#include <list>
#include <map>
#include <utility>

#include "state/prompt_media.h"

namespace lockstep {

template <class Value>
class RecentValues {
 public:
  explicit RecentValues(size_t max_bytes, size_t max_count = SIZE_MAX)
      : max_bytes_(max_bytes), max_count_(max_count) {}

  // Null if it has none. Valid until the next keep().
  const Value* find(const Digest& key) {
    const auto found = places_.find(key);
    if (found == places_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->value;
  }

  void keep(const Digest& key, Value value, size_t bytes) {
    if (bytes > max_bytes_ || places_.contains(key)) return;
    std::list<Entry> entry = {{key, std::move(value), bytes}};
    places_.emplace(key, entry.begin());
    entries_.splice(entries_.begin(), entry);
    for (bytes_ += bytes; bytes_ > max_bytes_ || entries_.size() > max_count_;
         entries_.pop_back()) {
      bytes_ -= entries_.back().bytes;
      places_.erase(entries_.back().key);
    }
  }

 private:
  struct Entry {
    Digest key;
    Value value;
    size_t bytes;
  };

  size_t max_bytes_;
  size_t max_count_;
  size_t bytes_ = 0;
  std::list<Entry> entries_;  // the most recently used first
  std::map<Digest, typename std::list<Entry>::iterator> places_;
};

}  // namespace lockstep
