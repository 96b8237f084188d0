// What the files of this folder share.
#pragma once

#include <winsock2.h>  // which must come first

#include <windows.h>

#include <memory>
#include <string_view>

#include "base/platform/file.h"

namespace lockstep {

struct CloseWin32Handle {
  void operator()(HANDLE handle) const {
    if (handle != INVALID_HANDLE_VALUE) ::CloseHandle(handle);
  }
};
using OwnedHandle = std::unique_ptr<void, CloseWin32Handle>;

inline HANDLE handle_of(const File& file) { return reinterpret_cast<HANDLE>(file.descriptor()); }

// fail_system() for a code from GetLastError().
[[noreturn]] void fail_win32(DWORD code, std::string_view action, std::string_view subject);

}  // namespace lockstep
