// Who may call the server: the API key, and the web pages that a browser may call it from.
#pragma once

#include "server/http/exchange.h"
#include "server/options.h"

namespace lockstep::server {

// Raises kInvalidArgument for a key or an origin that no request could match.
void validate_access(const ServiceOptions& options);

// Raises 403 for a page of another origin, or for a host name that such a page could have pointed
// at this machine.
void require_allowed_origin(const ServiceOptions& options, const http::Request& request);
// Raises 401.
void require_key(const ServiceOptions& options, const http::Request& request);

// What lets an allowed origin read the response, or make the request that it has asked about.
http::Headers cors_headers(const ServiceOptions& options, const http::Request& request);

}  // namespace lockstep::server
