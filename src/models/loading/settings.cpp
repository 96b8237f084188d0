#include "models/loading/settings.h"

#include <algorithm>

#include "base/error.h"
#include "base/message_text.h"

namespace lockstep {

Settings::Settings(const Checkpoint& checkpoint)
    : values_(checkpoint.settings), format_(checkpoint.format) {
  const std::string_view name = is_gguf() ? "general.architecture" : "model_type";
  const std::optional<std::string_view> architecture = values_.text(name);
  if (!architecture) fail(ErrorKind::kCorrupt, "the setting '{}' is missing", name);
  architecture_ = *architecture;
  if (is_gguf()) prefix_ = architecture_ + ".";
  if (values_.contains("text_config.hidden_size")) prefix_ = "text_config.";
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

size_t Settings::size_for_block(const Name& name, size_t block, size_t limit,
                                std::optional<size_t> fallback) const {
  const std::span<const int64_t> items = integers(name);
  if (items.empty()) return size(name, limit, fallback);
  const size_t index = items.size() == 1 ? 0 : block;
  if (index >= items.size() || items[index] < 1 || static_cast<size_t>(items[index]) > limit) {
    fail(ErrorKind::kCorrupt, "the setting '{}' should be from 1 to {} for block {}", key(name),
         limit, block);
  }
  return static_cast<size_t>(items[index]);
}

std::optional<std::string_view> Settings::kind_of_block(
    size_t block, std::initializer_list<std::string_view> supported) const {
  if (!has({"layer_types.0", ""})) return std::nullopt;
  const Name item = {fmt::format("layer_types.{}", block), ""};
  if (!has(item))
    fail(ErrorKind::kCorrupt, "the list 'layer_types' has no item for block {}", block);
  expect(item, supported);
  return text(item);
}

std::optional<bool> Settings::is_sliding_block(size_t block) const {
  const auto kind = kind_of_block(block, {"full_attention", "sliding_attention"});
  return kind ? std::optional(*kind == "sliding_attention") : std::nullopt;
}

std::vector<std::string_view> Settings::names_in(const Name& group) const {
  const std::string start = key(group);
  std::vector<std::string_view> names = values_.keys_starting_with(start);
  for (std::string_view& name : names) name.remove_prefix(start.size());
  return names;
}

void Settings::expect(const Name& name, std::initializer_list<std::string_view> supported) const {
  const std::optional<std::string_view> value = text(name);
  if (!value || std::find(supported.begin(), supported.end(), *value) != supported.end()) return;
  fail(ErrorKind::kUnsupported, "the setting '{}' is {}; Lockstep supports {}", key(name),
       excerpt(*value), list_text(supported));
}

}  // namespace lockstep
