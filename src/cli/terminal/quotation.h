// Showing text that comes from someone who may want to mislead the reader.
#pragma once

#include <string>
#include <string_view>

#include "base/json.h"

namespace lockstep::cli {

// One line, in which control characters are escaped, and so are those that have no shape or that
// change the direction of writing.
std::string visible(std::string_view text);
// The same for each line of `text`, behind a bar, so that none can pass for the program's own.
std::string quotation(std::string_view text);
// One line of JSON, with every character outside ASCII escaped.
std::string as_ascii_json(const Json& value);

}  // namespace lockstep::cli
