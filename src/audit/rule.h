// Telling rounding from a fault.
#pragma once

#include "audit/finding.h"

namespace lockstep::audit {

// The most that rounding can explain.
struct Tolerance {
  double difference = 0;
  double kl = 0;
};

// A control changes only the order of the arithmetic. One beyond this is a fault itself.
inline constexpr Tolerance kControlTolerance = {2, 0.25};

// From a control, which may be empty.
Tolerance tolerance_from(const Gap& control);

// Exact, rounding or wrong; not exercised if nothing was compared, and failed if a token differs
// where there are no logprobs to judge it by.
Verdict judge(const Gap& gap, Tolerance tolerance);

std::string rule_text(Tolerance tolerance);

}  // namespace lockstep::audit
