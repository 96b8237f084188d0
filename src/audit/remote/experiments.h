// The experiments that an audit runs against one server.
#pragma once

#include "audit/remote/trial.h"

namespace lockstep::audit {

// Compares decoding with prefill, on prompts so short that only the order of the arithmetic
// changes. Repeating a request would be no control, since it takes the same path.
Finding run_control(std::string_view name, Client& client, Random& random);

struct Experiment {
  std::string_view name;
  bool (*run)(Trial&);  // returns whether the condition took effect
};

std::span<const Experiment> experiments();

// One of them. For a server that takes no pictures, the note has its refusal.
bool images_on_server(Trial& trial);

}  // namespace lockstep::audit
