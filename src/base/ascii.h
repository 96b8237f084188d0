// Case in names and settings, which no locale may affect.
#pragma once

#include <string>
#include <string_view>

namespace lockstep {

// `text` with its ASCII letters in lower case.
inline std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

}  // namespace lockstep
