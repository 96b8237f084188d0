// Files that belong to this process's user.
#pragma once

#include "base/platform/windows/win32.h"

namespace lockstep {

// For creating a file or a folder that only this user can open.
SECURITY_ATTRIBUTES* owner_only();
// `file` must be open with READ_CONTROL.
bool is_own_file(HANDLE file);

}  // namespace lockstep
