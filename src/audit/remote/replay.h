// Sending a saved conversation turn by turn, first warm and then cold.
#pragma once

#include "audit/remote/conversation.h"
#include "audit/remote/trial.h"

namespace lockstep::audit {

// Three findings: warm against cold, loops, and tool calls.
std::vector<Finding> replay(Client& client, std::span<const Turn> turns, Tolerance tolerance);

}  // namespace lockstep::audit
