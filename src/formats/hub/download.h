// Bringing one file into the cache: resumed where it stopped, and verified before it appears.
#pragma once

#include <string>

#include "formats/hub/cache.h"
#include "formats/hub/remote.h"
#include "lockstep/progress.h"

namespace lockstep::hub {

// Afterwards `cache` has `file` in the snapshot of `commit`. `notice` must not be empty.
void download_file(RemoteRepository& remote, const CachedRepository& cache,
                   const std::string& commit, const RemoteFile& file,
                   const ProgressCallback& progress, const Notice& notice);

}  // namespace lockstep::hub
