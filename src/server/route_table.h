// Which routes there are, and what each needs.
#pragma once

#include <string_view>

#include "server/routes/encoding.h"
#include "server/routes/model_routes.h"
#include "server/routes/routes.h"

namespace lockstep::server {

struct Route {
  std::string_view method;  // GET stands for HEAD too
  std::string_view path;    // a final "/*" stands for any name
  // A route has one or both of the first two, which need the model that its body names, or the
  // third. One with none is the service's own.
  Post post = nullptr;
  EncoderPost encoder_post = nullptr;
  ModelsRoute models_route = nullptr;
  PromptUse use = PromptUse::kChat;
  bool needs_key = true;
};

// Null if there is none.
const Route* find_route(std::string_view path);
// The 404 for a path that has none.
ApiError no_route(std::string_view path);
// The API in whose shape a request's errors are given.
Dialect dialect_of(const http::Request& head);

}  // namespace lockstep::server
