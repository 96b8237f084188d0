// What tests need of the operating system, and the product does not.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

// Without access, touching these pages is a fault.
void allow_access(void* data, size_t bytes, bool is_allowed);

// As if someone had asked this process to end.
void send_termination_signal();

// A connection to a port of this machine, which allocates nothing by itself.
class LoopbackSocket {
 public:
  explicit LoopbackSocket(uint16_t port);
  LoopbackSocket(const LoopbackSocket&) = delete;
  LoopbackSocket& operator=(const LoopbackSocket&) = delete;
  ~LoopbackSocket();

  void send(std::string_view bytes) const;
  // Everything until the other side closes the connection, or nothing after two minutes of silence.
  [[nodiscard]] std::optional<std::string> receive() const;

 private:
  intptr_t socket_;
};

}  // namespace lockstep
