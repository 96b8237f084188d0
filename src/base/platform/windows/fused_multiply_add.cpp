// std::fma for floats, where the instruction may not be used. The versions that come with zig and
// with mingw-w64 round twice now and then, which would change an answer, so this one replaces them.
#include <bit>
#include <cmath>
#include <cstdint>

// The product is exact as a double. If the sum is not, it is rounded to the neighbour whose last
// bit is 1, which can never be half-way between two floats, so the second rounding is the right
// one.
extern "C" float fmaf(float a, float b, float c) {
  const double product = static_cast<double>(a) * b;
  const double sum = product + c;
  const double from_c = sum - product;
  const double lost = (product - (sum - from_c)) + (c - from_c);
  auto bits = std::bit_cast<uint64_t>(sum);
  if (std::isfinite(sum) && lost != 0 && bits % 2 == 0) (lost > 0) == (sum > 0) ? ++bits : --bits;
  return static_cast<float>(std::bit_cast<double>(bits));
}
