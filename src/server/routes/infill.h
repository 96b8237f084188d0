// Completion in the middle, for the routes that take a suffix.
#pragma once

#include "server/routes/routes.h"

namespace lockstep::server {

// Refuses `suffix` if the model has no tokens for this.
Request fill_request(const Call& call, std::string_view prefix, const JsonField& suffix,
                     std::span<const OtherFile> others = {});

}  // namespace lockstep::server
