#include "text/grammar/automata/numbers.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>

#include "text/grammar/automata/pattern.h"

namespace lockstep::grammar {
namespace {

constexpr size_t kMaxFractionDigits = 20;
constexpr Number kLargestInteger = std::numeric_limits<uint64_t>::max();
constexpr Number kSmallestInteger = -std::numeric_limits<int64_t>::max();
// Below this every integer is a double, so that rounding never carries a fraction past a bound.
constexpr double kLargestWithFraction = 999'999'999'999'999.875;

struct Decimal {
  std::string whole;
  std::string fraction;  // without zeros at its end
};

Decimal integer_decimal(Number magnitude) { return {std::to_string(magnitude.to_unsigned()), ""}; }

// The shortest text that rounds to `magnitude`. Rounding keeps order, so it bounds texts as well.
Decimal shortest_decimal(Number magnitude) {
  std::array<char, 400> buffer{};
  const char* end = std::to_chars(buffer.data(), buffer.data() + buffer.size(),
                                  std::abs(magnitude.nearest_double()), std::chars_format::fixed)
                        .ptr;
  const std::string text(buffer.data(), end - buffer.data());
  const size_t point = std::min(text.find('.'), text.size());
  return {text.substr(0, point), text.substr(std::min(point + 1, text.size()))};
}

// After a digit, only ten times the remainder matters, and that has fewer values.
bool has_few_remainders(uint64_t digits) {
  return digits / std::gcd(digits, 10U) <= kMaxRemainders;
}

uint64_t power_of_ten(uint32_t exponent) {
  return exponent == 0 ? 1 : 10 * power_of_ten(exponent - 1);
}

// Whether the digits that leave `remainder`, and then so many `zeros`, make a multiple of
// `divisor`.
bool divides_with_zeros(uint64_t remainder, size_t zeros, uint64_t divisor) {
  for (; zeros > 0 && remainder != 0; --zeros) remainder = remainder * 10 % divisor;
  return remainder == 0;
}

// Multiples are judged as decimals, as people write them: no double is a multiple of 0.01.
bool is_multiple(Number number, const Multiple& multiple) {
  if (multiple.decimals == 0) return number.is_multiple_of(multiple.digits);
  const Number magnitude = number.magnitude();
  const Decimal decimal = magnitude.is_whole() && magnitude <= kLargestInteger
                              ? integer_decimal(magnitude)
                              : shortest_decimal(magnitude);
  uint64_t remainder = 0;
  for (const char c : decimal.whole + decimal.fraction)
    remainder = (remainder * 10 + (c - '0')) % multiple.digits;
  return decimal.fraction.size() <= multiple.decimals &&
         divides_with_zeros(remainder, multiple.decimals - decimal.fraction.size(),
                            multiple.digits);
}

// The texts of the multiples from `low` to `high`, neither negative, all with a point or all
// without.
class Magnitudes {
 public:
  Magnitudes(Decimal low, Decimal high, Multiple multiple, bool has_point)
      : low_(std::move(low)), high_(std::move(high)), multiple_(multiple), has_point_(has_point) {}

  [[nodiscard]] Automaton automaton(Budget& budget) const {
    Automaton result;
    std::vector<Reading> readings(1);
    std::map<Reading, uint32_t> ids;
    for (size_t i = 0; i < readings.size(); ++i) {
      budget.spend(8 * Budget::kAllocation);
      Automaton::State state;
      state.accepts = accepts(readings[i]);
      for (const char c : std::string_view(".0123456789")) {
        const std::optional<Reading> next = after(readings[i], c);
        if (!next) continue;
        const auto [entry, is_new] = ids.try_emplace(*next, readings.size());
        if (is_new) readings.push_back(*next);
        state.add({static_cast<uint8_t>(c), static_cast<uint8_t>(c)}, entry->second);
      }
      result.states.resize(readings.size());
      result.states[i] = std::move(state);
    }
    return trimmed(result);
  }

 private:
  struct Reading {
    bool is_in_fraction = false;
    bool is_zero = false;  // so that no digit may follow
    uint8_t digits = 0;    // of the current part
    int against_low = 0;   // the sign of the first difference from the bound's digits
    int against_high = 0;
    uint32_t carried = 0;  // ten times the remainder of the digits so far
    bool is_multiple = false;

    // NOLINTNEXTLINE(modernize-use-nullptr): clang-tidy 14 misreads the generated comparison
    auto operator<=>(const Reading&) const = default;
  };

  static int compare(int so_far, char digit, const std::string& bound, size_t place) {
    if (so_far != 0) return so_far;
    const char other = place < bound.size() ? bound[place] : '0';
    return (digit > other) - (digit < other);
  }

  // Whole parts of different lengths compare by their lengths.
  [[nodiscard]] std::optional<Reading> after_whole_part(const Reading& reading) const {
    if (reading.digits < low_.whole.size()) return std::nullopt;
    const int against_low = reading.digits > low_.whole.size() ? 1 : reading.against_low;
    const int against_high = reading.digits < high_.whole.size() ? -1 : reading.against_high;
    if (against_low < 0 || against_high > 0) return std::nullopt;
    return Reading{.is_in_fraction = true,
                   .against_low = against_low,
                   .against_high = against_high,
                   .carried = reading.carried,
                   .is_multiple = reading.is_multiple};
  }

  [[nodiscard]] std::optional<Reading> after(Reading reading, char c) const {
    const bool in_fraction = reading.is_in_fraction;
    if (c == '.') return in_fraction || !has_point_ ? std::nullopt : after_whole_part(reading);
    const size_t place = reading.digits++;
    if (reading.is_zero || place == (in_fraction ? kMaxFractionDigits : high_.whole.size()))
      return std::nullopt;
    reading.is_zero = !in_fraction && place == 0 && c == '0';
    reading.against_low =
        compare(reading.against_low, c, in_fraction ? low_.fraction : low_.whole, place);
    reading.against_high =
        compare(reading.against_high, c, in_fraction ? high_.fraction : high_.whole, place);
    if (in_fraction && (reading.against_low < 0 || reading.against_high > 0)) return std::nullopt;
    if (!in_fraction && reading.digits > low_.whole.size()) reading.against_low = 1;
    const size_t decimals = in_fraction ? reading.digits : 0;
    if (decimals > multiple_.decimals)
      return c == '0' && reading.is_multiple ? std::optional(reading) : std::nullopt;
    const uint64_t remainder = (reading.carried + (c - '0')) % multiple_.digits;
    reading.carried = remainder * 10 % multiple_.digits;
    reading.is_multiple =
        divides_with_zeros(remainder, multiple_.decimals - decimals, multiple_.digits);
    return reading;
  }

  [[nodiscard]] bool accepts(const Reading& reading) const {
    if (!reading.is_multiple) return false;
    if (!has_point_) return after_whole_part(reading).has_value();
    return reading.is_in_fraction && reading.digits > 0 &&
           (reading.against_low > 0 || reading.digits >= low_.fraction.size());
  }

  Decimal low_;
  Decimal high_;
  Multiple multiple_;
  bool has_point_;
};

Automaton with_minus(const Automaton& magnitudes) {
  Automaton result;
  result.states[0].add({'-', '-'}, 1);
  for (Automaton::State state : magnitudes.states) {
    for (Automaton::Move& move : state.moves) ++move.target;
    result.states.push_back(std::move(state));
  }
  return result;
}

Automaton signed_spellings(Number low, Number high, Multiple multiple, bool has_point,
                           Budget& budget) {
  if (low > high) return {};
  const auto between = [&](Number least, Number most) {
    const auto decimal = has_point ? shortest_decimal : integer_decimal;
    return Magnitudes(decimal(std::max<Number>(least, 0)), decimal(most), multiple, has_point)
        .automaton(budget);
  };
  return either(high >= 0 ? between(low, high) : Automaton(),
                low < 0 ? with_minus(between(-high, -low)) : Automaton(), budget);
}

// The nearest double that `bound` allows. `inwards` is 1 for a lower bound and -1 for an upper one.
Number allowed_double(const Bound& bound, double inwards) {
  const double value = bound.value.nearest_double();
  return bound.is_exclusive ? std::nextafter(value, inwards * HUGE_VAL) : value;
}

}  // namespace

std::optional<Multiple> Multiple::of(Number value) {
  if (value > 10 * kMaxRemainders) return std::nullopt;
  const auto [whole, fraction] = shortest_decimal(value);
  if (fraction.size() > kMaxMultipleDecimals) return std::nullopt;
  const uint64_t digits = std::stoull(whole + fraction);
  if (!has_few_remainders(digits)) return std::nullopt;
  return Multiple{digits, static_cast<uint32_t>(fraction.size())};
}

void NumberRange::narrow(const NumberRange& other) {
  if (other.low.value > low.value || (other.low.value == low.value && other.low.is_exclusive))
    low = other.low;
  if (other.high.value < high.value || (other.high.value == high.value && other.high.is_exclusive))
    high = other.high;
  if (!multiple) multiple = other.multiple;
  if (!other.multiple) return;
  uint32_t decimals = std::max(multiple->decimals, other.multiple->decimals);
  const auto aligned = [&](const Multiple& m) {
    return m.digits * power_of_ten(decimals - m.decimals);
  };
  uint64_t digits = std::lcm(aligned(*multiple), aligned(*other.multiple));
  for (; decimals > 0 && digits % 10 == 0; --decimals) digits /= 10;
  if (!has_few_remainders(digits)) {
    fail(ErrorKind::kLimit, "the values of 'multipleOf' combine to the digits {}; the limit is {}",
         digits, kMaxRemainders);
  }
  multiple = Multiple{digits, decimals};
}

bool NumberRange::contains(Number number) const {
  return (low.is_exclusive ? number > low.value : number >= low.value) &&
         (high.is_exclusive ? number < high.value : number <= high.value) &&
         (!multiple || is_multiple(number, *multiple));
}

bool NumberRange::is_empty() const {
  return low.value > high.value ||
         (low.value == high.value && (low.is_exclusive || high.is_exclusive));
}

bool NumberRange::is_everything() const {
  return std::isinf(low.value.nearest_double()) && std::isinf(high.value.nearest_double()) &&
         !multiple;
}

Automaton number_spellings(const NumberRange& range, Budget& budget) {
  // Two digits of exponent keep every value a finite double.
  if (range.is_everything())
    return compile_pattern(R"(^-?(0|[1-9]\d{0,19})(\.\d{1,20})?([eE][+-]?\d{1,2})?$)", budget);
  const auto& [low, high, multiple] = range;
  const Number least = low.is_exclusive ? low.value.floor().plus(1) : low.value.ceil();
  const Number most = high.is_exclusive ? high.value.ceil().plus(-1) : high.value.floor();
  Automaton integers =
      signed_spellings(std::max(least, kSmallestInteger), std::min(most, kLargestInteger),
                       multiple.value_or(Multiple()), false, budget);
  if (multiple && multiple->decimals == 0) return integers;
  const Automaton fractions =
      signed_spellings(std::max<Number>(allowed_double(low, 1), -kLargestWithFraction),
                       std::min<Number>(allowed_double(high, -1), kLargestWithFraction),
                       multiple.value_or(Multiple{1, kMaxFractionDigits}), true, budget);
  return either(integers, fractions, budget);
}

// Doubles tell apart any two decimals of up to 15 digits.
Automaton comparable_spellings(const NumberRange& range, Budget& budget) {
  return both(number_spellings(range, budget),
              compile_pattern(R"(^(?!-0(\.0*)?$)-?(\d+|[\d.]{3,16})$)", budget), budget);
}

std::vector<std::string> spellings_of(Number value, bool is_comparable) {
  if (!value.is_whole() || value < -0x1p63 || value >= 0x1p64) {
    if (!is_comparable) return {fmt::format("{}", value.nearest_double())};
    const auto [whole, fraction] = shortest_decimal(value);
    return {fmt::format("{}{}.{:0<1}", value < 0 ? "-" : "", whole, fraction)};
  }
  const std::string whole =
      fmt::format("{}{}", value < 0 ? "-" : "", value.magnitude().to_unsigned());
  if (value.magnitude() > 0x1p53) return {whole};
  return {whole, whole + ".0"};
}

}  // namespace lockstep::grammar
