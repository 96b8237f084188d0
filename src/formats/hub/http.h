// HTTP GET over libcurl. Redirects are followed here, so that the token reaches the endpoint alone.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "formats/hub/settings.h"
#include "lockstep/error.h"

namespace lockstep::hub {

// A failure that is worth a retry.
class TransientError : public Error {
 public:
  explicit TransientError(std::string_view message, std::chrono::seconds wait = {});

  std::chrono::seconds retry_after;  // how long the server asks to be left alone
};

struct Response {
  long status = 0;
  bool is_from_endpoint = true;  // false after a redirect to another server
  std::string error_code;        // X-Error-Code
  std::string error_message;     // X-Error-Message
  std::string next_page;         // empty on the last page
  std::chrono::seconds retry_after{};

  [[nodiscard]] bool is_success() const { return status == 200 || status == 206; }
};

// Receives consecutive pieces of a successful answer, with their offset in the whole resource.
// A server that ignores a range starts at 0. May throw.
using BodySink = std::function<void(size_t offset, std::string_view bytes)>;

struct ByteRange {
  size_t first = 0;
  std::optional<size_t> end;  // after the last byte; nothing for the rest of the resource
};

using CurlHandle = std::unique_ptr<void, void (*)(void*)>;

// A handle with the options that all of Lockstep's requests share. An empty `certificate_file`
// leaves the choice to libcurl.
CurlHandle start_curl(const std::string& certificate_file);
// The HTTP status of the handle's last answer, or 0 if it has had none.
long status_of(void* handle);

class HttpClient {
 public:
  explicit HttpClient(NetworkSettings settings);

  [[nodiscard]] const NetworkSettings& settings() const { return settings_; }

  // Raises kNetwork if no whole answer arrives.
  Response get(std::string url, const ByteRange& range, const BodySink& sink);

 private:
  void perform(const std::string& url, const std::string& origin, const ByteRange& range,
               const BodySink& sink);

  NetworkSettings settings_;
  std::string endpoint_origin_;
  CurlHandle handle_;
  bool has_had_answer_ = false;
};

// "scheme://host:port" in lower case; empty unless `url` is a valid http or https address.
std::string origin_of(const std::string& url);

// The target of rel="next" in a Link header; empty if there is none.
std::string next_link(std::string_view header);

// How long until a spent quota is renewed, by a RateLimit header such as `"api";r=0;t=55`. Nothing
// if it names no spent quota.
std::optional<std::chrono::seconds> rate_limit_wait(std::string_view header);

}  // namespace lockstep::hub
