#include "base/platform/system.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

namespace lockstep {

int64_t process_id() { return ::getpid(); }

size_t allow_open_files(size_t count) {
  rlimit files{};
  if (::getrlimit(RLIMIT_NOFILE, &files) != 0) return count;
  const rlimit raised = {std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, count)),
                         files.rlim_max};
  if (::setrlimit(RLIMIT_NOFILE, &raised) == 0) files = raised;
  return std::min<rlim_t>(files.rlim_cur, count);
}

uint64_t system_entropy() {
  uint64_t bits = 0;
  return ::getentropy(&bits, sizeof bits) == 0 ? bits : 0;
}

bool is_socket_readable(uintptr_t socket) {
  pollfd input = {static_cast<int>(socket), POLLIN, 0};
  return ::poll(&input, 1, 0) != 0;
}

bool is_ip_address(const std::string& text) {
  in6_addr address{};
  return ::inet_pton(AF_INET, text.c_str(), &address) == 1 ||
         ::inet_pton(AF_INET6, text.c_str(), &address) == 1;
}

std::optional<std::string> host_name() {
  std::array<char, 256> name{};
  if (::gethostname(name.data(), name.size() - 1) != 0) return std::nullopt;
  return name.data();
}

std::optional<std::tm> local_time(std::time_t seconds) {
  std::tm time{};
  return ::localtime_r(&seconds, &time) != nullptr ? std::optional(time) : std::nullopt;
}

std::string home_folder() {
  const char* home = std::getenv("HOME");
  return home != nullptr ? home : "";
}

}  // namespace lockstep
