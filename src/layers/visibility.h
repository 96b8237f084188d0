// The one place that decides which keys a query sees. Only absolute positions enter: never a row's
// index in its step, the number of keys stored or a cache's capacity.
#pragma once

#include "kernels/kv_tile.h"
#include "lockstep/types.h"

namespace lockstep {

constexpr KeyRange visible_keys(Position query) { return {0, query.index + 1}; }

}  // namespace lockstep
