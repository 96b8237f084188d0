#include "base/platform/system.h"

#include "base/error.h"
#include "base/platform/certificates.h"
#include "base/platform/cpu.h"
#include "base/platform/waiting.h"
#include "base/platform/windows/win32.h"

#include <bcrypt.h>
#include <ws2tcpip.h>

#include <array>
#include <cstdlib>
#include <system_error>
#include <vector>

namespace lockstep {
namespace {

// Globals are made by the thread that starts the program.
const DWORD kMainThread = ::GetCurrentThreadId();

// Zero if the process has threads in several groups of 64 processors.
DWORD_PTR affinity_mask() {
  DWORD_PTR own = 0, whole = 0;
  ::GetProcessAffinityMask(::GetCurrentProcess(), &own, &whole);
  return own;
}

}  // namespace

void fail_win32(DWORD code, std::string_view action, std::string_view subject) {
  if (code == ERROR_SHARING_VIOLATION || code == ERROR_USER_MAPPED_FILE)
    fail(ErrorKind::kSystem, "cannot {} {}: another program is using it", action, subject);
  fail_system(std::error_code(static_cast<int>(code), std::system_category()), action, subject);
}

int64_t process_id() { return ::GetCurrentProcessId(); }
bool is_main_thread() { return ::GetCurrentThreadId() == kMainThread; }

void wait_for_change(std::atomic<uint32_t>& number, uint32_t seen) {
  ::WaitOnAddress(&number, &seen, sizeof seen, INFINITE);
}
void wake_all(std::atomic<uint32_t>& number) { ::WakeByAddressAll(&number); }

// A process may have millions of handles.
size_t allow_open_files(size_t count) { return count; }

// The heap already takes each large block straight from the system.
void return_large_blocks_when_freed() {}
void return_free_pages() { ::HeapCompact(::GetProcessHeap(), 0); }

uint64_t system_entropy() {
  uint64_t bits = 0;
  ::BCryptGenRandom(nullptr, reinterpret_cast<UCHAR*>(&bits), sizeof bits,
                    BCRYPT_USE_SYSTEM_PREFERRED_RNG);
  return bits;
}

bool is_socket_readable(uintptr_t socket) {
  WSAPOLLFD input = {socket, POLLRDNORM, 0};
  return ::WSAPoll(&input, 1, 0) != 0;
}

bool is_ip_address(const std::string& text) {
  in6_addr address{};
  return ::inet_pton(AF_INET, text.c_str(), &address) == 1 ||
         ::inet_pton(AF_INET6, text.c_str(), &address) == 1;
}

std::optional<std::string> host_name() {
  std::array<char, 256> name{};
  DWORD size = name.size();
  if (!::GetComputerNameExA(ComputerNameDnsHostname, name.data(), &size)) return std::nullopt;
  return name.data();
}

std::optional<std::tm> local_time(std::time_t seconds) {
  std::tm time{};
  return ::localtime_s(&time, &seconds) == 0 ? std::optional(time) : std::nullopt;
}

std::string home_folder() {
  const char* home = std::getenv("USERPROFILE");
  return home != nullptr ? home : "";
}

std::string system_certificate_file() { return {}; }

std::set<size_t> allowed_cpus() {
  std::set<size_t> cpus;
  const DWORD_PTR mask = affinity_mask();
  for (size_t cpu = 0; cpu < 64; ++cpu) {
    if ((mask >> cpu & 1) != 0) cpus.insert(cpu);
  }
  return cpus;
}

// A mask says nothing about the other groups, so with several of them every core counts.
size_t allowed_cores() {
  using Record = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;
  DWORD bytes = 0;
  ::GetLogicalProcessorInformationEx(RelationProcessorCore, nullptr, &bytes);
  std::vector<std::byte> records(bytes);
  if (!::GetLogicalProcessorInformationEx(RelationProcessorCore,
                                          reinterpret_cast<Record*>(records.data()), &bytes))
    return 0;
  const DWORD_PTR mask = ::GetActiveProcessorGroupCount() == 1 ? affinity_mask() : ~DWORD_PTR{0};
  size_t count = 0;
  for (size_t at = 0; at < bytes;) {
    const auto* core = reinterpret_cast<const Record*>(&records[at]);
    if ((core->Processor.GroupMask[0].Mask & mask) != 0) ++count;
    at += core->Size;
  }
  return count;
}

}  // namespace lockstep
