// Running many requests together, and taking their results in order.
#pragma once

#include "base/function_ref.h"
#include "lockstep/engine.h"

namespace lockstep::cli {

struct RequestList {
  size_t requests;
  size_t prompt_tokens;  // of all, for the progress bar
  FunctionRef<Request(size_t)> make;
  FunctionRef<void(size_t, const Result&)> take;
  // If set, the requests want receipts, and it gets each after the result.
  std::function<void(const Receipt&)> take_receipt = {};
};

// Submits `group` requests at a time, while the group before them runs.
void run_in_order(Engine& engine, const RequestList& work, size_t group);

}  // namespace lockstep::cli
