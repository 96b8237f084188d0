// How `lockstep bench --profile` shows its projection to more threads.
#pragma once

#include <string>
#include <vector>

#include "base/json.h"
#include "base/projected_pool.h"

namespace lockstep::cli {

inline constexpr size_t kProjectedThreads[] = {16, 64};

// One exercise, run on one core with its work cut for `threads`.
struct Projected {
  std::string_view exercise;
  size_t threads;
  double single_seconds;  // with the work cut for one thread
  double seconds;
  ProjectedPool::Record jobs;

  [[nodiscard]] double serial_seconds() const { return seconds - jobs.seconds; }
  [[nodiscard]] double projected_seconds() const {
    return serial_seconds() + jobs.projected_seconds;
  }
  [[nodiscard]] double efficiency() const {
    return single_seconds / (projected_seconds() * static_cast<double>(threads));
  }
};

std::string projection_text(const std::vector<Projected>& projections);
Json projection_json(const std::vector<Projected>& projections);

}  // namespace lockstep::cli
