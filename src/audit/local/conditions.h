// The paths that must give the cold run's bits.
#pragma once

#include "audit/local/subject.h"

namespace lockstep::audit {

struct LocalCondition {
  std::string_view name;
  // Fills in the gap and the note, and returns whether the condition took effect.
  bool (*run)(Subject&, Finding&);
};

// It runs only for an engine on a GPU, or when it is asked for by name.
inline constexpr std::string_view kDevicesCondition = "devices";

// Those that share an engine's settings are neighbours, so that it is loaded once for them.
std::span<const LocalCondition> local_conditions();

// One of them. For a model that reads no images, the note says why it does not.
bool images_in_process(Subject& subject, Finding& finding);

}  // namespace lockstep::audit
