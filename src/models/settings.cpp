#include "models/settings.h"

#include <algorithm>

#include "base/error.h"
#include "base/list_text.h"

namespace lockstep {

Settings::Settings(const Checkpoint& checkpoint)
    : values_(checkpoint.settings), format_(checkpoint.format) {
  const std::string_view name = is_gguf() ? "general.architecture" : "model_type";
  const std::optional<std::string_view> architecture = values_.text(name);
  if (!architecture) fail(ErrorKind::kCorrupt, "the setting '{}' is missing", name);
  architecture_ = *architecture;
  if (is_gguf()) prefix_ = architecture_ + ".";
}

double Settings::positive(const Name& name, std::optional<double> fallback) const {
  const std::optional<double> value = values_.number(key(name));
  if (!value && fallback) return *fallback;
  if (!value) fail(ErrorKind::kCorrupt, "the setting '{}' is missing", key(name));
  if (*value < 1e-30 || *value > 1e30) {
    fail(ErrorKind::kCorrupt, "the setting '{}' should be from 1e-30 to 1e30, but is {}", key(name),
         *value);
  }
  return *value;
}

void Settings::expect(const Name& name, std::initializer_list<std::string_view> supported) const {
  const std::optional<std::string_view> value = text(name);
  if (!value || std::find(supported.begin(), supported.end(), *value) != supported.end()) return;
  fail(ErrorKind::kUnsupported, "the setting '{}' is {}; Lockstep supports {}", key(name),
       excerpt(*value), list_text(supported));
}

}  // namespace lockstep
