#include "server/api_error.h"

#include <new>
#include <typeinfo>

#include "base/cancellation.h"
#include "base/json_field.h"
#include "base/json_value.h"
#include "lockstep/error.h"

namespace lockstep::server {
namespace {

int status_of(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kInvalidArgument:
    case ErrorKind::kNotFound:  // such as the tokenizer that a request needs
    case ErrorKind::kCorrupt:
    case ErrorKind::kUnsupported:
    case ErrorKind::kLimit:
      return 400;
    case ErrorKind::kSystem:
      return 503;
    case ErrorKind::kAccessDenied:
    case ErrorKind::kNetwork:
    case ErrorKind::kNumeric:
      break;
  }
  return 500;
}

std::string_view type_of(int status, Dialect dialect) {
  const bool is_anthropic = dialect == Dialect::kAnthropic;
  if (status == 401) return "authentication_error";
  if (status == 403) return "permission_error";
  if (status == 404 && is_anthropic) return "not_found_error";
  if (status == 413 && is_anthropic) return "request_too_large";
  if (status == 429) return "rate_limit_error";
  if (status < 500) return "invalid_request_error";
  return is_anthropic ? "api_error" : "server_error";
}

std::string code_of(JsonFieldError::Fault fault) {
  if (fault == JsonFieldError::Fault::kMissing) return "missing_required_parameter";
  return fault == JsonFieldError::Fault::kInvalid ? "invalid_value" : "unsupported_parameter";
}

std::string_view reason_of(int status) {
  if (status == 405) return "method_not_allowed";
  if (status == 415) return "compressed_body";
  if (status == 503) return "unavailable";
  return status < 500 ? "invalid_request" : "internal_error";
}

// Only the kinds that are the client's fault have messages that quote it.
ApiError api_error_of(const Error& error) {
  const ErrorKind kind = error.kind();
  ApiError converted(status_of(kind), error.what(),
                     kind == ErrorKind::kUnsupported ? "unsupported_parameter" : "");
  if (kind == ErrorKind::kLimit) converted.reason = "beyond_limit";
  if (kind == ErrorKind::kCorrupt) converted.reason = "malformed";
  if (converted.status >= 500) converted.detail = error.what();
  return converted;
}

// A library's message may quote the client, so the log gets only its type.
ApiError internal_error_of(const std::exception& error) {
  ApiError converted(500, error.what());
  const bool is_check = std::string_view(error.what()).starts_with("internal check failed");
  converted.detail = is_check ? error.what() : typeid(error).name();
  return converted;
}

}  // namespace

ApiError ApiError::current() {
  try {
    throw;
  } catch (const ApiError& error) {
    return error;
  } catch (const JsonFieldError& error) {
    return {400, error.what(), code_of(error.fault), error.path};
  } catch (const Error& error) {
    return api_error_of(error);
  } catch (const Cancelled& error) {
    return {http::Handler::kAbandoned, error.what()};
  } catch (const std::bad_alloc&) {
    return {503, "the server is out of memory", "out_of_memory"};
  } catch (const std::exception& error) {
    return internal_error_of(error);
  }
}

Json ApiError::body(Dialect dialect) const {
  if (dialect == Dialect::kOllama) return {{"error", what()}};
  Json outer;
  if (dialect == Dialect::kAnthropic) outer["type"] = "error";
  outer["error"] = {{"message", what()},
                    {"type", type_of(status, dialect)},
                    {"param", param.empty() ? Json() : Json(param)},
                    {"code", code.empty() ? Json() : Json(code)}};
  return outer;
}

void ApiError::write_to(http::Response& response, Dialect dialect) const {
  response.status = status;
  response.content_type = "application/json";
  response.body = spaced_json(body(dialect));
  if (status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (status == 429 || status == 503) response.headers.emplace_back("Retry-After", "1");
  response.log_fields = log_fields();
}

// Only the first name in a field's path is sure to be the API's, and not a key of the client's.
http::LogFields ApiError::log_fields() const {
  std::string word(reason.empty() ? code : reason);
  if (word.empty()) word = reason_of(status);
  http::LogFields fields = {{"reason", std::move(word)}};
  if (!param.empty()) fields.emplace_back("field", param.substr(0, param.find_first_of(".[")));
  if (!detail.empty()) fields.emplace_back("detail", detail);
  return fields;
}

}  // namespace lockstep::server
