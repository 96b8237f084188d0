#include "cli/commands/bench/projection.h"

#include <fmt/core.h>

#include "base/json_value.h"

namespace lockstep::cli {

std::string projection_text(const std::vector<Projected>& projections) {
  if (projections.empty()) return "";
  std::string text = fmt::format(
      "\nA projection from one core's task times, not a measurement. It leaves out the limits of\n"
      "memory, and assumes {:.0f} microseconds to start and end a job.\n"
      "{:<13}{:>9}{:>7}{:>11}{:>9}{:>12}\n",
      1e6 * ProjectedPool::kJobSeconds, "projected", "threads", "jobs", "tasks/job", "serial",
      "efficiency");
  for (const Projected& each : projections) {
    text += fmt::format("{:<13}{:>9}{:>7}{:>11}{:>8.0f}%{:>11.0f}%\n", each.exercise, each.threads,
                        each.jobs.jobs, each.jobs.tasks / std::max<size_t>(each.jobs.jobs, 1),
                        100 * each.serial_seconds() / each.projected_seconds(),
                        100 * each.efficiency());
  }
  return text;
}

Json projection_json(const std::vector<Projected>& projections) {
  Json json = Json::array();
  for (const Projected& each : projections) {
    json.push_back({{"exercise", each.exercise},
                    {"threads", each.threads},
                    {"jobs", each.jobs.jobs},
                    {"tasks", each.jobs.tasks},
                    {"serial_seconds", rounded_json(each.serial_seconds())},
                    {"projected_seconds", rounded_json(each.projected_seconds())},
                    {"efficiency", rounded_json(each.efficiency())}});
  }
  return json;
}

}  // namespace lockstep::cli
