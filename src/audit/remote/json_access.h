// Reading JSON in which anything may be missing, or of another type. For .cpp files, which include
// the JSON library first.
#pragma once

#include <optional>
#include <string>

namespace lockstep::audit {

// Null if there is none.
template <class Value, class... Keys>
const Value& member(const Value& value, const char* key, Keys... deeper) {
  static const Value kNull;
  const auto found = value.is_object() ? value.find(key) : value.end();
  if (found == value.end()) return kNull;
  if constexpr (sizeof...(deeper) == 0) {
    return *found;
  } else {
    return member(*found, deeper...);
  }
}

template <class Value>
const Value& item(const Value& list, size_t index) {
  static const Value kNull;
  return list.is_array() && index < list.size() ? list[index] : kNull;
}

template <class Value>
std::string text_of(const Value& value) {
  return value.is_string() ? value.template get<std::string>() : "";
}

template <class Value>
std::optional<size_t> count_of(const Value& value) {
  if (!value.is_number_unsigned()) return std::nullopt;
  return value.template get<size_t>();
}

}  // namespace lockstep::audit
