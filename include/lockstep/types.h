// Token ids and positions, as types that cannot be mixed up.
#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

namespace lockstep {

enum class TokenId : int32_t {};

// The id as a row of the vocabulary. A negative id gives an index beyond any vocabulary.
constexpr size_t index_of(TokenId token) { return static_cast<uint32_t>(token); }
constexpr TokenId token_at(size_t index) { return static_cast<TokenId>(index); }

// An absolute position in a sequence, from 0.
struct Position {
  size_t index = 0;

  // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated comparison
  constexpr auto operator<=>(const Position&) const = default;
  constexpr Position operator+(size_t tokens) const { return {index + tokens}; }
};

}  // namespace lockstep
