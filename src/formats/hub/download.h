// Bringing one file into the cache: resumed where it stopped, and verified before it appears.
#pragma once

#include <string>

#include "base/progress.h"
#include "formats/hub/cache.h"
#include "formats/hub/remote.h"

namespace lockstep::hub {

// Afterwards `cache` has the blob of `file`. `notice` must not be empty.
void download_blob(RemoteRepository& remote, const CachedRepository& cache,
                   const std::string& commit, const RemoteFile& file,
                   const ProgressCallback& progress, const Notice& notice);

}  // namespace lockstep::hub
