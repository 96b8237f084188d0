#include "server/paths.h"

#include <fmt/core.h>

#include "base/ascii.h"
#include "base/encoding/percent.h"
#include "base/error.h"
#include "base/message_text.h"

namespace lockstep::server {
namespace {

constexpr std::string_view kVersionSegment = "/v1/";

std::string cause_of_missing_route(std::string_view key, std::span<const std::string_view> routes) {
  if (key == "/v1") return "that is the base URL, to which a client adds a route";
  if (key.starts_with("/page/")) return "the chat page has no such file";
  for (const std::string_view route : routes) {
    const std::string known = route_key(route);
    if (route_key(lower_case(key)) == known)
      return fmt::format("paths are in lower case, as in {}", route);
    if (!key.ends_with(known)) continue;
    std::string_view extra = key.substr(0, key.size() - known.size());
    if (extra.ends_with("/v1")) extra.remove_suffix(3);
    return fmt::format("the route is {}, so take {} out of the client's base URL", route,
                       excerpt(extra));
  }
  if (key.starts_with("/responses/") || key.starts_with("/conversations"))
    return "Lockstep stores nothing; send the whole conversation to /v1/responses";
  if (key.starts_with("/api/"))
    return "Lockstep has the part of Ollama's API that runs models, and cannot create, copy or "
           "push one";
  return "this server has only " + list_text(routes);
}

}  // namespace

std::string without_extra_slashes(std::string_view path) {
  std::string plain = "/";
  for (const char c : path) {
    if (c != '/' || plain.back() != '/') plain += c;
  }
  if (plain.size() > 1 && plain.back() == '/') plain.pop_back();
  return plain;
}

std::string route_key(std::string_view path) {
  const std::string plain = without_extra_slashes(percent_decoded(path));
  std::string_view key = plain;
  while (key.starts_with(kVersionSegment)) key.remove_prefix(kVersionSegment.size() - 1);
  return std::string(key);
}

std::string explain_missing_route(std::string_view path, std::span<const std::string_view> routes) {
  return fmt::format("there is no route {}: {}", excerpt(path),
                     cause_of_missing_route(route_key(path), routes));
}

}  // namespace lockstep::server
