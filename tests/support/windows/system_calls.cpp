#include "support/system_calls.h"

#include "base/error.h"
#include "base/platform/windows/win32.h"

#include <array>
#include <csignal>

namespace lockstep {

void allow_access(void* data, size_t bytes, bool is_allowed) {
  DWORD before = 0;
  ::VirtualProtect(data, bytes, is_allowed ? PAGE_READWRITE : PAGE_NOACCESS, &before);
}

void send_termination_signal() { std::raise(SIGTERM); }

// The server under test has started Winsock.
LoopbackSocket::LoopbackSocket(uint16_t port)
    : socket_(static_cast<intptr_t>(::socket(AF_INET, SOCK_STREAM, 0))) {
  const DWORD milliseconds = 120'000;
  ::setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, reinterpret_cast<const char*>(&milliseconds),
               sizeof milliseconds);
  sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  LOCKSTEP_CHECK(::connect(socket_, reinterpret_cast<sockaddr*>(&address), sizeof address) == 0);
}

LoopbackSocket::~LoopbackSocket() { ::closesocket(socket_); }

void LoopbackSocket::send(std::string_view bytes) const {
  ::send(socket_, bytes.data(), static_cast<int>(bytes.size()), 0);
}

std::optional<std::string> LoopbackSocket::receive() const {
  std::string text;
  std::array<char, 1 << 16> block;
  for (;;) {
    const int bytes = ::recv(socket_, block.data(), block.size(), 0);
    if (bytes < 0 && ::WSAGetLastError() == WSAETIMEDOUT) return std::nullopt;
    if (bytes <= 0) return text;
    text.append(block.data(), bytes);
  }
}

}  // namespace lockstep
