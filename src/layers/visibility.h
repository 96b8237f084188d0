// The one place that decides which keys a query sees. Only absolute positions enter: never a row's
// index in its step, the number of keys stored or a cache's capacity.
#pragma once

#include "kernels/kv_tile.h"
#include "lockstep/types.h"

namespace lockstep {

// A `window` counts the query's own key; 0 means none.
constexpr KeyRange visible_keys(Position query, size_t window = 0) {
  const size_t end = query.index + 1;
  return {window == 0 || end < window ? 0 : end - window, end};
}

}  // namespace lockstep
