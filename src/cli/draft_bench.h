// The part of `lockstep bench` that times whole answers with and without drafts.
#pragma once

#include <string>

#include "cli/arguments.h"

namespace lockstep::cli {

struct DraftFigures {
  std::string drafters;
  double plain_speed = 0;  // in tokens a second, sampling included
  double drafted_speed = 0;
  double ratio = 0;           // the median of the rounds'
  size_t drafted_tokens = 0;  // over all the timed runs
  size_t accepted_tokens = 0;
};

// Decodes greedily after a random prompt, in rounds of plain, drafted, drafted and plain.
DraftFigures measure_drafts(const Arguments& arguments);

}  // namespace lockstep::cli
