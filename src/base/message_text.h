// Lists and sizes in messages.
#pragma once

#include <fmt/core.h>

#include <string>

namespace lockstep {

// As in "1, 2, 3".
template <class Range>
std::string list_text(const Range& items) {
  std::string text;
  for (const auto& item : items) text += fmt::format("{}{}", text.empty() ? "" : ", ", item);
  return text;
}

// As in "1.2 GiB".
inline std::string format_bytes(size_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  auto amount = static_cast<double>(bytes) / 1024;
  const char* unit = "KMGT";
  for (; amount >= 1024 && unit[1] != '\0'; ++unit) amount /= 1024;
  return fmt::format("{:.1f} {}iB", amount, *unit);
}

}  // namespace lockstep
