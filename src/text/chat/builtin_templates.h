// Chat templates for models whose own is written in Go's template language, as Ollama's are.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

// The Jinja template of the family whose markers `go_template` has; nothing if it is not known.
std::optional<std::string> builtin_template_like(std::string_view go_template);

}  // namespace lockstep
