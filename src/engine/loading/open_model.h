// From MODEL as the user typed it to a checkpoint.
#pragma once

#include <optional>

#include "formats/checkpoint.h"
#include "formats/hub/hub.h"
#include "lockstep/engine.h"

namespace lockstep {

// kServed is either of the first two.
enum class ModelUse { kModel, kEncoder, kServed, kDrafter, kAny };

// Downloads what the cache lacks, but no weights that Lockstep could not run in that use.
std::filesystem::path fetch_model(std::string_view model, HubRequest request, ModelUse use);

// Tells the request's `notice` of any flaw in the files that may spoil the answers.
Checkpoint open_model(std::string_view model, const HubRequest& request,
                      ModelUse use = ModelUse::kModel);

struct ModelPreview {
  FoundModel found;
  Checkpoint checkpoint;  // made from headers, without values, if there is a download
  std::optional<DownloadSize> download;
  std::optional<Checkpoint> tower;  // the headers of an mmproj file that is yet to be downloaded
};

// Downloads no weights.
ModelPreview preview_model(std::string_view model, HubRequest request);

// Raises an error if the model has a tokenizer that Lockstep cannot use. One that is published with
// no tokenizer at all is meant for token ids, and passes.
void check_tokenizer(const Checkpoint& checkpoint, const FoundModel& found);

// Whether an Engine could run it. Some encoders can, and are then served both ways.
bool can_generate(const Checkpoint& checkpoint);

struct Abilities {
  bool generates;  // also true of a model that can do nothing, so that an Engine says why
  bool encodes;
};
Abilities abilities_of(const Checkpoint& checkpoint);

// For a caller that looks at a model before an Engine or an Encoder opens it. That would give the
// same notices again, so this changes `load.notice` to pass over those.
Checkpoint open_before_engine(std::string_view model, const EngineOptions& options,
                              LoadOptions& load);

// Raises kUnsupported for a drafter, a tower or another file that only goes with a model.
void require_whole_model(const Checkpoint& checkpoint);

}  // namespace lockstep
