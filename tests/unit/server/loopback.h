// The real HTTP server on a loopback port, and a bare client for it.
#pragma once

#include <fmt/core.h>

#include <future>
#include <string>
#include <thread>

#include "base/error.h"
#include "server/http/http_server.h"
#include "support/system_calls.h"

namespace lockstep {

class LoopbackServer {
 public:
  explicit LoopbackServer(http::Handler& handler, http::Options options = {}) {
    options.port = 0;
    std::future<uint16_t> announced = announcement_.get_future();
    thread_ = std::jthread([this, &handler, options] {
      const auto report = [&](std::string_view line) {
        if (line.starts_with("listening"))
          announcement_.set_value(std::stoi(std::string(line.substr(line.rfind(':') + 1))));
      };
      http::Server(options).run(
          handler, [] {}, report);
    });
    port_ = announced.get();
  }
  // It waits for the requests in hand, so one that has got stuck hangs the test.
  ~LoopbackServer() { send_termination_signal(); }

  [[nodiscard]] uint16_t port() const { return port_; }

 private:
  std::promise<uint16_t> announcement_;
  uint16_t port_ = 0;
  std::jthread thread_;
};

struct HttpReply {
  int status = 0;
  std::string body;
  bool is_whole = false;
};

// Sends one request, which is a POST if it has a body.
class LoopbackClient {
 public:
  LoopbackClient(const LoopbackServer& server, std::string_view path, std::string_view body = {})
      : socket_(server.port()) {
    socket_.send(fmt::format("{} {} HTTP/1.1\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{}",
                             body.empty() ? "GET" : "POST", path, body.size(), body));
  }

  // Reads until the server closes the connection.
  [[nodiscard]] HttpReply reply() const {
    const std::optional<std::string> text = socket_.receive();
    LOCKSTEP_CHECK(text.has_value());
    return parse(*text);
  }

 private:
  static HttpReply parse(const std::string& text) {
    const size_t head_end = text.find("\r\n\r\n");
    if (head_end == std::string::npos) return {};
    HttpReply reply = {.status = std::stoi(text.substr(9, 3))};
    size_t at = head_end + 4;
    if (const size_t length = text.find("Content-Length: "); length < head_end) {
      reply.body = text.substr(at);
      reply.is_whole = reply.body.size() == std::stoul(text.substr(length + 16, 20));
      return reply;
    }
    while (at < text.size() && !reply.is_whole) {
      const size_t bytes = std::stoul(text.substr(at, 20), nullptr, 16);
      at = text.find("\r\n", at) + 2;
      reply.body += text.substr(at, bytes);
      reply.is_whole = bytes == 0;
      at += bytes + 2;
    }
    return reply;
  }

  LoopbackSocket socket_;
};

}  // namespace lockstep
