#include "base/json_writer.h"

#include <fmt/core.h>

#include <cmath>

#include "base/json.h"

namespace lockstep {

JsonObject& JsonObject::raw(std::string_view key, std::string_view json) {
  fields_.append(fields_.empty() ? "" : ", ").append(json_string(key)).append(": ").append(json);
  return *this;
}

JsonObject& JsonObject::text(std::string_view key, std::string_view value) {
  return raw(key, json_string(value));
}

JsonObject& JsonObject::text_or_null(std::string_view key, std::optional<std::string_view> value) {
  return value ? text(key, *value) : null(key);
}

JsonObject& JsonObject::whole(std::string_view key, uint64_t value) {
  return raw(key, std::to_string(value));
}

JsonObject& JsonObject::real(std::string_view key, double value) {
  return raw(key, std::isfinite(value) ? fmt::format("{:.6g}", value) : "null");
}

JsonObject& JsonObject::flag(std::string_view key, bool value) {
  return raw(key, value ? "true" : "false");
}

JsonObject& JsonObject::tokens(std::string_view key, std::span<const TokenId> value) {
  return raw(key, json_list(value));
}

JsonObject& JsonObject::list(std::string_view key, const JsonList& value) {
  return raw(key, value.json());
}

JsonList& JsonList::raw(std::string_view json) {
  items_.append(items_.empty() ? "" : ", ").append(json);
  return *this;
}

std::string json_list(std::span<const TokenId> tokens) {
  JsonList list;
  for (const TokenId token : tokens) list.raw(std::to_string(index_of(token)));
  return list.json();
}

std::string json_number(float value) {
  const std::string digits = fmt::format("{}", static_cast<double>(value));
  return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
}

}  // namespace lockstep
