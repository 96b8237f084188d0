#include "base/platform/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdint>
#include <mutex>
#include <utility>

#include "base/error.h"
#include "base/platform/posix/kernel.h"
#include "base/platform/signals.h"

namespace lockstep {
namespace {

// A signal's handler may not use a mutex. It cannot interrupt this lock's own holder, because
// SIGBUS is blocked meanwhile.
class HandlerLock {
 public:
  void lock() {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, &before);
    while (is_held_.exchange(true)) continue;
    mask_before_ = before;
  }
  void unlock() {
    const sigset_t before = mask_before_;
    is_held_ = false;
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

 private:
  std::atomic<bool> is_held_ = false;
  sigset_t mask_before_{};
};

// A signal's handler belongs to the whole process, and can reach nothing but globals.
HandlerLock handler_lock;
Mapping* first_mapping = nullptr;
struct sigaction displaced_action {};

// As opposed to a signal that was merely sent, by a process or as an early warning.
bool was_caused_by_access(const siginfo_t& info) {
#ifdef __linux__
  return info.si_code > 0 && info.si_code != BUS_MCEERR_AO;
#else
  return info.si_code >= BUS_ADRALN && info.si_code <= BUS_OBJERR;
#endif
}

// Gives SIGBUS back to the handler that had it. That one may pass the signal on to ours, which then
// ends the process instead of going round in a circle.
void pass_on_bus_error(bool is_fault) {
  {
    const std::lock_guard lock(handler_lock);
    const struct sigaction action = std::exchange(displaced_action, {});
    ::sigaction(SIGBUS, &action, nullptr);
  }
  if (!is_fault) ::raise(SIGBUS);  // a fault happens again by itself
}

}  // namespace

Mapping::Mapping(const File& file, size_t bytes) {
  if (bytes == 0) return;
  void* data = ::mmap(nullptr, bytes, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (data == MAP_FAILED) fail_system(errno, "map", file.path().native());
  bytes_ = {static_cast<const char*>(data), bytes};
  catch_faults();
  const std::lock_guard lock(handler_lock);
  next_ = std::exchange(first_mapping, this);
}

Mapping::~Mapping() {
  if (bytes_.empty()) return;
  {
    const std::lock_guard lock(handler_lock);
    Mapping** link = &first_mapping;
    while (*link != this) link = &(*link)->next_;
    *link = next_;
  }
  ::munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

void Mapping::catch_faults() {
  struct sigaction ours {};
  ours.sa_flags = SA_SIGINFO | SA_ONSTACK;
  ours.sa_sigaction = [](int, siginfo_t* info, void*) {
    const int error_number = errno;
    const bool is_fault = was_caused_by_access(*info);
    if (!is_fault || !replace_with_zeros(info->si_addr)) pass_on_bus_error(is_fault);
    errno = error_number;
  };
  allow_bus_errors_on_this_thread();
  struct sigaction current {};
  ::sigaction(SIGBUS, nullptr, &current);
  if (current.sa_sigaction == ours.sa_sigaction) return;
  const std::lock_guard lock(handler_lock);
  ::sigaction(SIGBUS, &ours, &current);
  if (current.sa_sigaction != ours.sa_sigaction) displaced_action = current;
}

bool Mapping::replace_with_zeros(const void* address) {
  const std::lock_guard lock(handler_lock);
  for (Mapping* mapping = first_mapping; mapping != nullptr; mapping = mapping->next_) {
    const std::string_view bytes = mapping->bytes_;
    const auto start = reinterpret_cast<uintptr_t>(bytes.data());
    if (reinterpret_cast<uintptr_t>(address) - start >= bytes.size()) continue;
    return mapping->is_lost_.exchange(true) || map_zeros_over(bytes.data(), bytes.size());
  }
  return false;
}

void release_mapped(std::string_view part) {
  const auto page = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  const size_t slack = reinterpret_cast<uintptr_t>(part.data()) % page;
  ::madvise(const_cast<char*>(part.data() - slack), part.size() + slack, MADV_DONTNEED);
}

}  // namespace lockstep
