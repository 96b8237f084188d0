// From --draft as the user typed it to drafters that fit the model.
#pragma once

#include <memory>
#include <vector>

#include "engine/drafting/drafter.h"
#include "formats/hub/hub.h"
#include "text/tokenizer/tokenizer.h"

namespace lockstep {

// Reads no weight yet. `tokenizer` is null if the target has none. Raises kInvalidArgument, with
// both values, for a drafter that does not fit. A model that the user has not named may take
// `spare_bytes`.
std::vector<std::unique_ptr<Drafter>> open_drafters(const EngineOptions& options,
                                                    const Checkpoint& checkpoint,
                                                    const Model& target, const Tokenizer* tokenizer,
                                                    size_t spare_bytes, const HubRequest& request);

}  // namespace lockstep
