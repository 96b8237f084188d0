// Hub ids, and the checks that keep every name from a user or a server inside the cache.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace lockstep::hub {

inline constexpr size_t kSha1Digits = 40;
inline constexpr size_t kSha256Digits = 64;

struct ModelId {
  std::string repository;  // "owner/name"
  std::string revision;    // a branch, a tag or a commit
  std::string gguf_tag;    // such as "Q8_0", or a file's name; empty if none was given
  std::string folder;      // the only one to look in, if an address named one
};

// Whether `model` can only have been meant as a path.
bool looks_like_path(std::string_view model);

// `owner/name`, then `@revision` and `:tag` in either order. Raises kInvalidArgument.
ModelId parse_model_id(std::string_view model);

// Whether `text` is exactly `digits` lower-case hexadecimal digits.
bool is_hash(std::string_view text, size_t digits);

// Whether `path` is relative and stays below the folder that it is appended to.
bool is_contained_path(std::string_view path);
// The same by the hub's own rules, which allow names that Windows does not, such as "a:b".
bool is_hub_path(std::string_view path);

}  // namespace lockstep::hub
