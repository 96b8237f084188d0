// A schema's number, which may be any double or any 64-bit integer. A long double would hold both
// on Linux, but on macOS it is a double, and on Windows a thread may round it like one.
#pragma once

#include <cmath>
#include <compare>
#include <concepts>
#include <cstdint>

namespace lockstep::grammar {

class Number {
 public:
  constexpr Number(double value) : nearest_(value) {}
  template <std::integral Integer>
  constexpr Number(Integer value) : Number(of_wide(value)) {}

  // Rounding keeps order, so comparing the members in turn compares the numbers.
  auto operator<=>(const Number&) const = default;

  [[nodiscard]] constexpr double nearest_double() const { return nearest_; }
  [[nodiscard]] bool is_whole() const { return nearest_ == std::floor(nearest_); }
  // Of a whole number that fits.
  [[nodiscard]] uint64_t to_unsigned() const { return static_cast<uint64_t>(wide()); }

  constexpr Number operator-() const { return {-nearest_, -excess_}; }
  [[nodiscard]] Number magnitude() const { return nearest_ < 0 ? -*this : *this; }
  [[nodiscard]] Number floor() const { return {std::floor(nearest_), excess_}; }
  [[nodiscard]] Number ceil() const { return {std::ceil(nearest_), excess_}; }
  // Of a whole number. One that is far past every 64-bit integer stays as it is.
  [[nodiscard]] Number plus(int step) const {
    return std::abs(nearest_) < 0x1p65 ? of_wide(wide() + step) : *this;
  }
  [[nodiscard]] bool is_multiple_of(uint32_t divisor) const {
    return std::fmod(std::fmod(nearest_, divisor) + excess_, divisor) == 0;
  }

 private:
  using Wide = __int128;

  constexpr Number(double nearest, int excess) : nearest_(nearest), excess_(excess) {}
  static constexpr Number of_wide(Wide value) {
    const auto nearest = static_cast<double>(value);
    return {nearest, static_cast<int>(value - static_cast<Wide>(nearest))};
  }
  [[nodiscard]] Wide wide() const { return static_cast<Wide>(nearest_) + excess_; }

  double nearest_;
  int excess_ = 0;  // of an integer that no double equals
};

}  // namespace lockstep::grammar
