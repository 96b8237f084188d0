// A checkpoint's settings, under whichever name its format uses.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/checkpoint.h"

namespace lockstep {

// What `transformers` calls a setting or a tensor, and what GGUF calls it. Either may be empty.
struct Name {
  std::string safetensors;
  std::string gguf;

  [[nodiscard]] const std::string& in(Format format) const {
    return format == Format::kGguf ? gguf : safetensors;
  }
  Name operator+(const Name& suffix) const {
    return {safetensors + suffix.safetensors, gguf + suffix.gguf};
  }
};

inline constexpr size_t kMaxLayers = 1024;
inline constexpr size_t kMaxHeads = 1024;
inline constexpr size_t kMaxWidth = 1 << 18;
inline constexpr size_t kMaxVocabulary = 1 << 22;

// In a vision checkpoint, these are the text model's.
class Settings {
 public:
  explicit Settings(const Checkpoint& checkpoint);
  // Those of another part, whose names start with `group`.
  Settings(const Checkpoint& checkpoint, const Name& group) : Settings(checkpoint) {
    prefix_ = group.in(format_);
  }

  // `model_type`, or GGUF's `general.architecture`.
  [[nodiscard]] const std::string& architecture() const { return architecture_; }
  [[nodiscard]] bool is_gguf() const { return format_ == Format::kGguf; }

  [[nodiscard]] bool has(const Name& name) const { return values_.contains(key(name)); }
  [[nodiscard]] std::optional<bool> flag(const Name& name) const { return values_.flag(key(name)); }
  [[nodiscard]] std::optional<std::string_view> text(const Name& name) const {
    return values_.text(key(name));
  }
  // From 1 to `limit`. It is required unless it has a fallback, as is the next.
  [[nodiscard]] size_t size(const Name& name, size_t limit,
                            std::optional<size_t> fallback = std::nullopt) const {
    return values_.size(key(name), limit, fallback);
  }
  [[nodiscard]] double positive(const Name& name,
                                std::optional<double> fallback = std::nullopt) const;

  // The same for a setting that may be a list, with one item for each block.
  [[nodiscard]] size_t size_for_block(const Name& name, size_t block, size_t limit,
                                      std::optional<size_t> fallback = std::nullopt) const;
  [[nodiscard]] std::optional<int64_t> integer(const Name& name) const {
    return values_.integer(key(name));
  }
  [[nodiscard]] std::optional<double> number(const Name& name) const {
    return values_.number(key(name));
  }
  [[nodiscard]] std::span<const int64_t> integers(const Name& name) const {
    return values_.integers(key(name));
  }
  [[nodiscard]] std::vector<double> numbers(const Name& name) const {
    return values_.numbers(key(name));
  }

  // The block's item in `layer_types`, which must be one of `supported`. Nothing if there is no
  // such list.
  [[nodiscard]] std::optional<std::string_view> kind_of_block(
      size_t block, std::initializer_list<std::string_view> supported) const;
  // The same for a list that has only full and sliding attention.
  [[nodiscard]] std::optional<bool> is_sliding_block(size_t block) const;

  // The rest of each name that starts with `group`.
  [[nodiscard]] std::vector<std::string_view> names_in(const Name& group) const;

  // Raises kUnsupported unless the setting is absent or is one of `supported`.
  void expect(const Name& name, std::initializer_list<std::string_view> supported) const;

 private:
  [[nodiscard]] std::string key(const Name& name) const { return prefix_ + name.in(format_); }

  const Metadata& values_;
  Format format_;
  std::string architecture_;
  std::string prefix_;
};

}  // namespace lockstep
