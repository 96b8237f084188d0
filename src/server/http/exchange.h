// HTTP requests and responses, independent of sockets.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "base/stopwatch.h"

namespace lockstep::http {

using Headers = std::vector<std::pair<std::string, std::string>>;

// Named values for a line of the log. None may hold a client's text.
using LogFields = std::vector<std::pair<std::string_view, std::variant<std::string, uint64_t>>>;

struct Request {
  std::string id;  // the client's X-Request-Id if that is well formed, or else a random one
  Stopwatch age;   // since its head arrived
  std::string method;
  std::string path;  // without its query
  Headers headers;   // names in lower case
  std::string body;
  // Signals that the response's source has more. Any thread may call it, at any later time, and it
  // never throws.
  std::function<void()> wake;
  // Fires when nobody waits for the response any more: the client has left, or the server drops it.
  std::stop_token abandoned;
  std::string query = {};  // without its question mark, and not decoded

  // Empty if there is none.
  [[nodiscard]] std::string_view header(std::string_view name) const {
    for (const auto& [key, value] : headers) {
      if (key == name) return value;
    }
    return {};
  }
};

struct Response;

// The part of a response that takes time. Worker threads call it, one at a time, and destroy it as
// soon as the client has gone.
class Source {
 public:
  virtual ~Source() = default;
  // Adds some of what is ready to the body, without waiting, and returns whether that was the last.
  // If it leaves any, it calls the request's `wake`.
  virtual bool pull(Response& response) = 0;
  // Adds something harmless to a stream's body, after a long silence.
  virtual void keep_alive(Response& response) = 0;
};

struct Response {
  int status = 200;
  std::string content_type = "application/json";
  std::string body;
  Headers headers;
  std::unique_ptr<Source> source;
  // A stream's head goes at once and its body as it comes. Otherwise all of the response waits for
  // the source, which may change the status.
  bool is_stream = false;
  LogFields log_fields;
  // If set, the handler has to wait for something before it can answer, and the other members mean
  // nothing. After the request's `wake`, a worker calls this with the request, for a new response.
  std::function<Response(const Request&)> later = {};
};

// Why a request breaks the protocol or a limit.
struct Refusal {
  int status;
  std::string_view reason;  // a fixed word, for the log
  std::string message;
};

// These, and a source's functions, may throw only std::bad_alloc. All but answer() run on the I/O
// thread, and must be quick.
class Handler {
 public:
  virtual ~Handler() = default;
  // Sees the head before the body is read, and may answer at once.
  virtual std::optional<Response> screen(const Request& head) = 0;
  // Whether answering takes little work, as long as the body is small.
  [[nodiscard]] virtual bool is_brief(const Request& /*head*/) const { return false; }
  // Runs on one of several worker threads.
  virtual Response answer(const Request& request) = 0;
  // The head may be empty.
  virtual Response refuse(const Request& head, const Refusal& refusal) = 0;
  // Called when a request ends, with kAbandoned if its connection closed first.
  virtual void record(const Request& head, int status, const LogFields& fields) = 0;

  static constexpr int kAbandoned = 499;
};

}  // namespace lockstep::http
