#include "server/access.h"

#include <openssl/crypto.h>

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "base/platform/system.h"
#include "server/api_error.h"

namespace lockstep::server {
namespace {

// The host and port of an origin; empty if it has no scheme.
std::string_view authority_of(std::string_view origin) {
  const size_t scheme_end = origin.find("://");
  return scheme_end == std::string_view::npos ? "" : origin.substr(scheme_end + 3);
}

std::string name_of(std::string_view authority) {
  if (authority.starts_with('[')) return std::string(authority.substr(1, authority.find(']') - 1));
  return lower_case(authority.substr(0, authority.find(':')));
}

// Whether `name` is an address or a local name, which no public DNS server could point here.
bool is_own_name(const std::string& name) {
  if (is_ip_address(name) || name.find('.') == std::string::npos) return true;
  for (const std::string_view ending : {".localhost", ".local", ".internal"}) {
    if (name.ends_with(ending)) return true;
  }
  const std::optional<std::string> own = host_name();
  return own && name == lower_case(*own);
}

bool is_listed(const ServiceOptions& options, std::string_view origin) {
  return std::ranges::any_of(options.allowed_origins, [&](const std::string& allowed) {
    return allowed == "*" || lower_case(allowed) == lower_case(origin);
  });
}

bool is_listed_name(const ServiceOptions& options, const std::string& name) {
  return std::ranges::any_of(options.allowed_origins, [&](const std::string& allowed) {
    return allowed == "*" || name_of(authority_of(allowed)) == name;
  });
}

bool is_same_secret(std::string_view given, std::string_view key) {
  return given.size() == key.size() && ::CRYPTO_memcmp(given.data(), key.data(), key.size()) == 0;
}

}  // namespace

void validate_access(const ServiceOptions& options) {
  const auto is_visible = [](char c) { return c > ' ' && c <= '~'; };
  if (const auto& key = options.api_key;
      key && (key->empty() || !std::ranges::all_of(*key, is_visible))) {
    fail(ErrorKind::kInvalidArgument, "the API key should be one word of printable ASCII");
  }
  for (const std::string& origin : options.allowed_origins) {
    const std::string_view authority = authority_of(origin);
    if (origin == "*" || (!authority.empty() && authority.find_first_of("/*") == authority.npos))
      continue;
    fail(ErrorKind::kInvalidArgument,
         "--allow-origin: expected * or an origin such as http://localhost:3000, found {}",
         excerpt(origin));
  }
}

// With DNS rebinding, a foreign page looks same-origin. So without an API key, the host name must
// be one that cannot be rebound.
void require_allowed_origin(const ServiceOptions& options, const http::Request& request) {
  const std::string_view origin = request.header("origin");
  const std::string_view host = request.header("host");
  const std::string name = name_of(host);
  const bool is_safe_host = options.api_key || is_own_name(name) || is_listed_name(options, name);
  if (origin.empty()) {
    if (is_safe_host || !options.is_loopback) return;
    throw ApiError(403,
                   fmt::format("the host name {} is not this machine's; behind a proxy, give "
                               "--api-key, or --allow-origin with that name",
                               excerpt(name)),
                   "host_not_allowed");
  }
  const bool is_own = !host.empty() && lower_case(authority_of(origin)) == lower_case(host);
  if ((is_own && is_safe_host) || is_listed(options, origin)) return;
  throw ApiError(
      403,
      fmt::format("pages from {} may not call this server without --allow-origin", excerpt(origin)),
      "origin_not_allowed");
}

void require_key(const ServiceOptions& options, const http::Request& request) {
  if (!options.api_key) return;
  constexpr std::string_view kScheme = "bearer ";
  const std::string_view authorization = request.header("authorization");
  if (is_same_secret(request.header("x-api-key"), *options.api_key) ||
      (lower_case(authorization).starts_with(kScheme) &&
       is_same_secret(authorization.substr(kScheme.size()), *options.api_key))) {
    return;
  }
  throw ApiError(401, "expected the server's key, as 'Authorization: Bearer KEY' or 'x-api-key'",
                 "invalid_api_key");
}

http::Headers cors_headers(const ServiceOptions& options, const http::Request& request) {
  const std::string origin(request.header("origin"));
  if (origin.empty() || !is_listed(options, origin)) return {};
  http::Headers headers = {{"Access-Control-Allow-Origin", origin},
                           {"Access-Control-Expose-Headers", "Retry-After, X-Request-Id"},
                           {"Vary", "Origin"}};
  if (request.method != "OPTIONS") return headers;
  headers.emplace_back("Access-Control-Allow-Methods", "GET, POST, DELETE");
  headers.emplace_back("Access-Control-Allow-Headers",
                       request.header("access-control-request-headers"));
  headers.emplace_back("Access-Control-Max-Age", "600");
  return headers;
}

}  // namespace lockstep::server
