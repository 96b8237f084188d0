// Writing JSON on one line, field by field.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "lockstep/types.h"

namespace lockstep {

class JsonList;

class JsonObject {
 public:
  // Invalid UTF-8 becomes U+FFFD.
  JsonObject& text(std::string_view key, std::string_view value);
  JsonObject& text_or_null(std::string_view key, std::optional<std::string_view> value);
  JsonObject& whole(std::string_view key, uint64_t value);
  JsonObject& real(std::string_view key, double value);  // to six digits; null unless it is finite
  JsonObject& flag(std::string_view key, bool value);
  JsonObject& null(std::string_view key) { return raw(key, "null"); }
  JsonObject& tokens(std::string_view key, std::span<const TokenId> value);
  JsonObject& object(std::string_view key, const JsonObject& value) {
    return raw(key, value.json());
  }
  JsonObject& list(std::string_view key, const JsonList& value);
  JsonObject& raw(std::string_view key, std::string_view json);

  [[nodiscard]] std::string json() const { return "{" + fields_ + "}"; }
  [[nodiscard]] std::string line() const { return json() + "\n"; }

 private:
  std::string fields_;
};

class JsonList {
 public:
  JsonList& add(const JsonObject& item) { return raw(item.json()); }
  JsonList& append(const JsonList& other) { return other.empty() ? *this : raw(other.items_); }
  JsonList& raw(std::string_view json);

  [[nodiscard]] bool empty() const { return items_.empty(); }
  [[nodiscard]] std::string json() const { return "[" + items_ + "]"; }

 private:
  std::string items_;
};

// As in "[1, 2, 3]".
std::string json_list(std::span<const TokenId> tokens);

// A finite value, with the digits that give it back exactly as either a float32 or a float64.
std::string json_number(float value);

}  // namespace lockstep
