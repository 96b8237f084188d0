#include "support/system_calls.h"

#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/error.h"

namespace lockstep {

void allow_access(void* data, size_t bytes, bool is_allowed) {
  ::mprotect(data, bytes, is_allowed ? PROT_READ | PROT_WRITE : PROT_NONE);
}

void send_termination_signal() { ::kill(::getpid(), SIGTERM); }

LoopbackSocket::LoopbackSocket(uint16_t port) : socket_(::socket(AF_INET, SOCK_STREAM, 0)) {
  const timeval patience = {.tv_sec = 120};
  ::setsockopt(static_cast<int>(socket_), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
  const sockaddr_in address = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  LOCKSTEP_CHECK(::connect(static_cast<int>(socket_), reinterpret_cast<const sockaddr*>(&address),
                           sizeof address) == 0);
}

LoopbackSocket::~LoopbackSocket() { ::close(static_cast<int>(socket_)); }

void LoopbackSocket::send(std::string_view bytes) const {
  ::send(static_cast<int>(socket_), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

std::optional<std::string> LoopbackSocket::receive() const {
  std::string text;
  std::array<char, 1 << 16> block;
  ssize_t bytes = 0;
  while ((bytes = ::recv(static_cast<int>(socket_), block.data(), block.size(), 0)) > 0)
    text.append(block.data(), bytes);
  return bytes < 0 && errno == EAGAIN ? std::nullopt : std::optional(text);
}

}  // namespace lockstep
