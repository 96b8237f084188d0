#include "base/platform/mapping.h"

#include "base/platform/windows/win32.h"

#include <cstdint>
#include <mutex>
#include <utility>

namespace lockstep {
namespace {

// An exception's handler belongs to the whole process, and can reach nothing but globals. Nobody
// reads a mapping while holding the lock, so the handler may wait for it.
std::mutex mappings_mutex;
Mapping* first_mapping = nullptr;

}  // namespace

Mapping::Mapping(const File& file, size_t bytes) {
  if (bytes == 0) return;
  const OwnedHandle section(
      ::CreateFileMappingW(handle_of(file), nullptr, PAGE_READONLY, 0, 0, nullptr));
  const void* data = section ? ::MapViewOfFile(section.get(), FILE_MAP_READ, 0, 0, bytes) : nullptr;
  if (data == nullptr) {
    const DWORD code = ::GetLastError();
    fail_win32(code, "map", file.path().string());
  }
  bytes_ = {static_cast<const char*>(data), bytes};
  catch_faults();
  const std::lock_guard lock(mappings_mutex);
  next_ = std::exchange(first_mapping, this);
}

Mapping::~Mapping() {
  if (bytes_.empty()) return;
  const std::lock_guard lock(mappings_mutex);
  Mapping** link = &first_mapping;
  while (*link != this) link = &(*link)->next_;
  *link = next_;
  if (is_lost_) {
    ::VirtualFree(const_cast<char*>(bytes_.data()), 0, MEM_RELEASE);
  } else {
    ::UnmapViewOfFile(bytes_.data());
  }
}

// A mapped file cannot be cut short here, but its disk can be unplugged. While one thread puts the
// zeros in place, another's read finds nothing at the address, which is an access violation.
void Mapping::catch_faults() {
  [[maybe_unused]] static const void* const handler =
      ::AddVectoredExceptionHandler(1, [](EXCEPTION_POINTERS* fault) -> LONG {
        const EXCEPTION_RECORD& record = *fault->ExceptionRecord;
        const bool is_failed_read = (record.ExceptionCode == EXCEPTION_IN_PAGE_ERROR ||
                                     record.ExceptionCode == EXCEPTION_ACCESS_VIOLATION) &&
                                    record.ExceptionInformation[0] == EXCEPTION_READ_FAULT;
        const auto* address = reinterpret_cast<const void*>(record.ExceptionInformation[1]);
        return is_failed_read && replace_with_zeros(address) ? EXCEPTION_CONTINUE_EXECUTION
                                                             : EXCEPTION_CONTINUE_SEARCH;
      });
}

bool Mapping::replace_with_zeros(const void* address) {
  const std::lock_guard lock(mappings_mutex);
  for (Mapping* mapping = first_mapping; mapping != nullptr; mapping = mapping->next_) {
    auto* start = const_cast<char*>(mapping->bytes_.data());
    const size_t bytes = mapping->bytes_.size();
    if (reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start) >= bytes)
      continue;
    if (mapping->is_lost_) return true;
    ::UnmapViewOfFile(start);
    mapping->is_lost_ =
        ::VirtualAlloc(start, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READONLY) == start;
    return mapping->is_lost_;
  }
  return false;
}

// Unlocking pages that are not locked is the documented way to take them out of the working set.
void release_mapped(std::string_view part) {
  ::VirtualUnlock(const_cast<char*>(part.data()), part.size());
}

}  // namespace lockstep
