// Results as one line of JSON.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "lockstep/types.h"

namespace lockstep::cli {

// A JSON object, built field by field.
class JsonLine {
 public:
  JsonLine& text(std::string_view key, std::string_view value);
  JsonLine& whole(std::string_view key, uint64_t value);
  JsonLine& real(std::string_view key, double value);  // null unless it is finite
  JsonLine& flag(std::string_view key, bool value);
  JsonLine& tokens(std::string_view key, std::span<const TokenId> value);
  JsonLine& object(std::string_view key, const JsonLine& value) {
    return add(key, "{" + value.fields_ + "}");
  }

  [[nodiscard]] std::string line() const { return "{" + fields_ + "}\n"; }

 private:
  JsonLine& add(std::string_view key, std::string_view json);

  std::string fields_;
};

// As in "[1, 2, 3]".
std::string json_list(std::span<const TokenId> tokens);

}  // namespace lockstep::cli
