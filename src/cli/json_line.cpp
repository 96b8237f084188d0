#include "cli/json_line.h"

#include <fmt/core.h>

#include <cmath>

#include "base/json.h"

namespace lockstep::cli {

JsonLine& JsonLine::add(std::string_view key, std::string_view json) {
  fields_ += fmt::format("{}\"{}\": {}", fields_.empty() ? "" : ", ", key, json);
  return *this;
}

JsonLine& JsonLine::text(std::string_view key, std::string_view value) {
  return add(key, json_string(value));
}

JsonLine& JsonLine::whole(std::string_view key, uint64_t value) {
  return add(key, std::to_string(value));
}

JsonLine& JsonLine::real(std::string_view key, double value) {
  return add(key, std::isfinite(value) ? fmt::format("{:.6g}", value) : "null");
}

JsonLine& JsonLine::flag(std::string_view key, bool value) {
  return add(key, value ? "true" : "false");
}

JsonLine& JsonLine::tokens(std::string_view key, std::span<const TokenId> value) {
  return add(key, json_list(value));
}

std::string json_list(std::span<const TokenId> tokens) {
  std::string list = "[";
  for (const TokenId token : tokens) {
    if (list.size() > 1) list += ", ";
    list += std::to_string(index_of(token));
  }
  return list + "]";
}

}  // namespace lockstep::cli
