#include "base/surrogates.h"

#include <cstddef>
#include <string_view>

#include "base/ascii.h"

namespace lockstep {
namespace {

constexpr size_t kUnitEscapeBytes = 6;

// The top six bits of the UTF-16 unit that is escaped at `offset`, or 0 if there is no such escape.
unsigned unit_class_at(std::string_view text, size_t offset) {
  const std::string_view escape = text.substr(offset, kUnitEscapeBytes);
  if (escape.size() < kUnitEscapeBytes || !escape.starts_with("\\u")) return 0;
  return parse_number<unsigned>(escape.substr(2), 16).value_or(0) >> 10;
}

}  // namespace

std::string without_lone_surrogates(std::string text) {
  constexpr unsigned kHigh = 0xD800 >> 10;
  constexpr unsigned kLow = 0xDC00 >> 10;
  for (size_t at = text.find('\\'); at != std::string::npos; at = text.find('\\', at + 2)) {
    const unsigned first = unit_class_at(text, at);
    if (first == kHigh && unit_class_at(text, at + kUnitEscapeBytes) == kLow) {
      at += kUnitEscapeBytes;
    } else if (first == kHigh || first == kLow) {
      text.replace(at, kUnitEscapeBytes, "\\ufffd");
    }
  }
  return text;
}

}  // namespace lockstep
