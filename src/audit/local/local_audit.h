// Holds one model to the promise, in this process, by comparing whole rows of logits.
#pragma once

#include "audit/finding.h"
#include "lockstep/engine.h"

namespace lockstep::audit {

struct LocalOptions {
  bool is_thorough = false;
  std::vector<std::string> only;
  std::function<void(std::string_view)> on_condition;  // as each begins
};

// Loads the model several times, one after the other.
Report audit_model(const std::string& model, const EngineOptions& engine, const LoadOptions& load,
                   const LocalOptions& options);

}  // namespace lockstep::audit
