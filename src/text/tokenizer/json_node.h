// A small JSON tree with checked getters, for all of a tokenizer's files but the two long lists.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

// A missing member reads as null. A getter raises kCorrupt for a value of another type, and for
// null unless it has a fallback.
struct JsonNode {
  enum class Type { kNull, kFlag, kInteger, kNumber, kText, kList, kObject };

  [[nodiscard]] bool is_null() const { return type == Type::kNull; }
  // Null has no members and no items.
  [[nodiscard]] const JsonNode& operator[](std::string_view key) const;
  [[nodiscard]] std::span<const JsonNode> members() const;
  [[nodiscard]] std::span<const JsonNode> items(std::string_view key) const;

  [[nodiscard]] bool flag(std::string_view key, std::optional<bool> fallback = {}) const;
  [[nodiscard]] int64_t integer(std::string_view key) const;
  // At most kMaxSpellingBytes long.
  [[nodiscard]] std::string_view text(std::string_view key,
                                      std::optional<std::string_view> fallback = {}) const;

  // Raises kCorrupt unless this node, which the message calls `subject`, has the type `expected`.
  void require(Type expected, std::string_view subject) const;

  Type type = Type::kNull;
  std::string name;    // within the object that holds it
  double number = 0;   // also of a flag or an integer
  std::string string;  // valid UTF-8
  std::vector<JsonNode> children;
};

}  // namespace lockstep
