// Lists in messages.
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

}  // namespace lockstep
