// strftime's directives, as glibc reads them in English. A date in a prompt is part of the input,
// so it may not depend on the C library.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep::jinja {

// `directive` is what follows the %: a letter, perhaps after one of the flags - _ 0 and ^. Nothing
// if the letter is not known. The year must be from 1 to 9999.
std::optional<std::string> format_time(std::string_view directive, std::chrono::local_seconds time);

}  // namespace lockstep::jinja
