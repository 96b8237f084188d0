#include "base/memory.h"

#include "base/error.h"
#include "base/host_memory.h"
#include "base/platform/windows/win32.h"

#include <psapi.h>

#include <cerrno>
#include <cstdint>

namespace lockstep {
namespace {

constexpr size_t kPageBytes = 4096;

[[noreturn]] void fail_to_allocate(size_t bytes) {
  fail_system(ENOMEM, "allocate", fmt::format("{} MiB", divide_up(bytes, 1 << 20)));
}

// The least that a limit of the process's job, such as a container's, has left.
size_t room_in_job() {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION job{};
  PROCESS_MEMORY_COUNTERS use{};
  ::QueryInformationJobObject(nullptr, JobObjectExtendedLimitInformation, &job, sizeof job,
                              nullptr);
  ::GetProcessMemoryInfo(::GetCurrentProcess(), &use, sizeof use);
  const DWORD flags = job.BasicLimitInformation.LimitFlags;
  const size_t limit =
      std::min((flags & JOB_OBJECT_LIMIT_JOB_MEMORY) != 0 ? job.JobMemoryLimit : SIZE_MAX,
               (flags & JOB_OBJECT_LIMIT_PROCESS_MEMORY) != 0 ? job.ProcessMemoryLimit : SIZE_MAX);
  return limit - std::min(limit, use.PagefileUsage);
}

}  // namespace

// Huge pages need a privilege that users do not have, so only their alignment is kept. Committed
// pages count against the page file's limit, but take no memory until they are touched.
Memory::Memory(size_t bytes, Pages pages) : size_(bytes) {
  if (bytes == 0) return;
  const size_t alignment = pages == Pages::kHuge ? size_t{2} << 20 : kPageBytes;
  void* range = ::VirtualAlloc(nullptr, bytes + alignment - kPageBytes, MEM_RESERVE, PAGE_NOACCESS);
  if (range == nullptr) fail_to_allocate(bytes);
  const auto address = reinterpret_cast<uintptr_t>(range);
  data_ = ::VirtualAlloc(static_cast<std::byte*>(range) + (round_up(address, alignment) - address),
                         bytes, MEM_COMMIT, PAGE_READWRITE);
  if (data_ != nullptr) return;
  ::VirtualFree(range, 0, MEM_RELEASE);
  fail_to_allocate(bytes);
}

Memory::~Memory() {
  MEMORY_BASIC_INFORMATION range{};
  if (data_ != nullptr && ::VirtualQuery(data_, &range, sizeof range) != 0)
    ::VirtualFree(range.AllocationBase, 0, MEM_RELEASE);
}

void discard_memory(std::byte* data, size_t bytes) {
  const auto address = reinterpret_cast<uintptr_t>(data);
  const size_t before = round_up(address, kPageBytes) - address;
  if (bytes < before + kPageBytes) return;
  const size_t whole = (bytes - before) / kPageBytes * kPageBytes;
  ::VirtualFree(data + before, whole, MEM_DECOMMIT);
  if (::VirtualAlloc(data + before, whole, MEM_COMMIT, PAGE_READWRITE) == nullptr)
    fail_to_allocate(whole);
}

size_t peak_resident_bytes() {
  PROCESS_MEMORY_COUNTERS use{};
  ::GetProcessMemoryInfo(::GetCurrentProcess(), &use, sizeof use);
  return use.PeakWorkingSetSize;
}

size_t available_memory_bytes() {
  MEMORYSTATUSEX status = {.dwLength = sizeof status};
  ::GlobalMemoryStatusEx(&status);
  return std::min<size_t>({status.ullAvailPhys, status.ullAvailPageFile, room_in_job()});
}

}  // namespace lockstep
