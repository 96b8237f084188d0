// Reading the values of flags. Each function raises kInvalidArgument, naming `flag`.
#pragma once

#include <chrono>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "lockstep/types.h"

namespace lockstep {

// In the order of the enumerators.
inline constexpr std::string_view kQuantNames[] = {"none", "q8_0", "q4_0"};
inline constexpr std::string_view kActivationNames[] = {"int8", "f32", "bf16"};
inline constexpr std::string_view kKvNames[] = {"f16", "f32", "q8_0", "int8"};

// Decimal digits.
uint64_t parse_whole(std::string_view flag, std::string_view text, uint64_t low, uint64_t high);
float parse_real(std::string_view flag, std::string_view text);
// Bytes, as in 0, 512M, 1.5G or 2GiB. K, M, G and T are powers of 1024.
size_t parse_size(std::string_view flag, std::string_view text);
// From a millisecond to a day.
std::chrono::milliseconds parse_seconds(std::string_view flag, std::string_view text);
// The index of `text` in `names`, in either case.
size_t parse_choice(std::string_view flag, std::string_view text,
                    std::span<const std::string_view> names);
// ID=BIAS.
std::pair<TokenId, float> parse_logit_bias(std::string_view flag, std::string_view text);
// YYYY-MM-DD, as its first second.
std::chrono::sys_seconds parse_date(std::string_view flag, std::string_view text);
// Ids between commas or white space, in square brackets or not.
std::vector<TokenId> parse_tokens(std::string_view flag, std::string_view text);

}  // namespace lockstep
