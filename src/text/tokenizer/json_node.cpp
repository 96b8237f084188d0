#include "text/tokenizer/json_node.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "text/tokenizer/tokenizer_limits.h"

namespace lockstep {
namespace {

constexpr std::array<std::string_view, 7> kTypeNames = {
    "missing or null", "true or false", "an integer", "a number",
    "a string",        "a list",        "an object"};

}  // namespace

void JsonNode::require(Type expected, std::string_view subject) const {
  if (type == expected) return;
  fail(ErrorKind::kCorrupt, "{} should be {}, but is {}", excerpt(subject),
       kTypeNames[static_cast<size_t>(expected)], kTypeNames[static_cast<size_t>(type)]);
}

std::span<const JsonNode> JsonNode::members() const {
  if (!is_null()) require(Type::kObject, name);
  return children;
}

const JsonNode& JsonNode::operator[](std::string_view key) const {
  static const JsonNode null;
  for (const JsonNode& member : members()) {
    if (member.name == key) return member;
  }
  return null;
}

std::span<const JsonNode> JsonNode::items(std::string_view key) const {
  const JsonNode& member = (*this)[key];
  if (!member.is_null()) member.require(Type::kList, key);
  return member.children;
}

bool JsonNode::flag(std::string_view key, std::optional<bool> fallback) const {
  const JsonNode& member = (*this)[key];
  if (member.is_null() && fallback) return *fallback;
  member.require(Type::kFlag, key);
  return member.number != 0;
}

int64_t JsonNode::integer(std::string_view key) const {
  const JsonNode& member = (*this)[key];
  member.require(Type::kInteger, key);
  return static_cast<int64_t>(std::clamp(member.number, -0x1p62, 0x1p62));
}

std::string_view JsonNode::text(std::string_view key,
                                std::optional<std::string_view> fallback) const {
  const JsonNode& member = (*this)[key];
  if (member.is_null() && fallback) return *fallback;
  member.require(Type::kText, key);
  if (member.string.size() > kMaxSpellingBytes) {
    fail(ErrorKind::kLimit, "{} has {} bytes; the limit is {}", excerpt(key), member.string.size(),
         kMaxSpellingBytes);
  }
  return member.string;
}

}  // namespace lockstep
