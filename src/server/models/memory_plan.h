// How much memory a model gets on a server that holds several.
#pragma once

#include "server/models/offer.h"

namespace lockstep::server {

// Unless --ctx or --cache-ram says otherwise, a model has room for the state of so many tokens.
inline constexpr size_t kUsualStateTokens = 32768;

struct MemoryPlan {
  EngineOptions engine;   // the offer's, with every budget fixed
  size_t bytes;           // the most that it then takes; never more than the limit
  size_t context_tokens;  // that this leaves for one request
};

// The plan does not depend on what else is loaded, so neither does the length at which a prompt is
// refused or an answer ends.
MemoryPlan plan_memory(const Offer& offer, size_t limit_bytes);

}  // namespace lockstep::server
