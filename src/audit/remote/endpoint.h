// HTTP requests to the one server that the user named: no redirect is followed and no proxy used.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
#include <string>

#include "lockstep/error.h"

namespace lockstep::audit {

inline constexpr size_t kMaxRequests = 1000;
inline constexpr size_t kMaxReplyBytes = 64 << 20;

struct Address {
  std::string url;
  std::string api_key;
  std::string model;  // by default, the first that the server lists
  std::chrono::milliseconds timeout = std::chrono::minutes(10);  // of one request
};

// The server rejected this request, but may accept one with other fields.
class Refusal : public Error {
 public:
  using Error::Error;
};

// Ways to hang up before the end, neither of which is an error.
struct Listener {
  std::function<bool(std::string_view)> on_data;  // returns whether to read on
  std::optional<std::chrono::milliseconds> patience;
};

class Endpoint {
 public:
  // A URL with no path gets "/v1". Raises kInvalidArgument unless it is plain http or https.
  explicit Endpoint(Address address);

  [[nodiscard]] const std::string& url() const { return address_.url; }
  [[nodiscard]] size_t requests() const { return requests_; }

  // The address's model, or else the first that the server lists. Empty if it lists none, as one
  // with a single model may.
  std::string choose_model();

  // A POST, or a GET if `body` is empty. Returns as much as was read. Any thread may call it.
  std::string send(std::string_view route, const std::string& body, const Listener& listener = {});

 private:
  [[noreturn]] void reject(const std::string& url, long status, std::string body) const;

  Address address_;
  std::atomic<size_t> requests_ = 0;
};

}  // namespace lockstep::audit
