// Failures as clients see them: a status, and a body in the shape of the API that was called.
#pragma once

#include <stdexcept>
#include <string>

#include "base/json.h"
#include "server/http/exchange.h"

namespace lockstep::server {

inline constexpr std::string_view kContextOverflowCode = "context_length_exceeded";

enum class Dialect { kOpenAi, kAnthropic, kOllama };

class ApiError : public std::runtime_error {
 public:
  ApiError(int http_status, const std::string& message, std::string error_code = {},
           std::string parameter = {})
      : std::runtime_error(message),
        status(http_status),
        code(std::move(error_code)),
        param(std::move(parameter)) {}

  // Converts the exception that is being caught. Only here do errors get their statuses.
  static ApiError current();

  [[nodiscard]] Json body(Dialect dialect) const;
  // Makes `response` this error, and keeps its headers. Its log fields become those below.
  void write_to(http::Response& response, Dialect dialect) const;
  // Why the request failed. The message is not among them, since it may quote the client.
  [[nodiscard]] http::LogFields log_fields() const;

  int status;
  std::string code;  // these two may be empty
  std::string param;
  std::string_view reason;  // a fixed word for the log, if neither the code nor the status tells
  std::string detail;       // for the log, of a failure that is the server's own
};

}  // namespace lockstep::server
