// The names of stored entries, and the seal that ties an entry's bytes to its name.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "state/state_bytes.h"

namespace lockstep {

// An entry is its seal, then its piece of state.
inline constexpr size_t kSealBytes = 16;

// Fills in the first kSealBytes of `entry`.
void seal(std::string_view name, std::string& entry);
bool is_sealed(std::string_view name, std::string_view entry);

// What all the names of one model's state start with, as in "qwen35-fp_0123...-s1".
std::string shelf_of(std::string_view architecture, std::string_view fingerprint);
bool is_shelf(std::string_view text);

// The names of the pieces along one run of tokens. Each hashes the shelf, the salt and every token
// up to its end, with SHA-256, so that no request can be made to meet another's state.
class EntryNames {
 public:
  // The tokens outlive it.
  EntryNames(std::string shelf, const StateLayout& layout, CacheKey key);

  [[nodiscard]] std::string of(Piece piece) const;
  [[nodiscard]] std::vector<std::string> of(std::span<const Piece> pieces) const;

 private:
  using Digest = std::array<unsigned char, 32>;
  static Digest extend(const Digest& before, char kind, std::span<const std::byte> bytes);

  std::string shelf_;
  size_t page_tokens_;
  std::span<const TokenId> tokens_;
  std::vector<Digest> chain_;  // after 0, 1, 2 and so on whole pages
};

}  // namespace lockstep
