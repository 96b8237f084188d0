// The spellings of the numbers within bounds.
#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "text/grammar/automata/automaton.h"
#include "text/grammar/automata/exact_number.h"

namespace lockstep::grammar {

struct Bound {
  Number value;
  bool is_exclusive = false;
};

// The decimal number `digits` / 10^`decimals`, with no more decimals than it needs.
struct Multiple {
  uint64_t digits = 1;
  uint32_t decimals = 0;

  // Nothing if it has too many digits to enforce.
  static std::optional<Multiple> of(Number value);
};

struct NumberRange {
  Bound low = {-std::numeric_limits<double>::infinity()};
  Bound high = {std::numeric_limits<double>::infinity()};
  std::optional<Multiple> multiple;

  void narrow(const NumberRange& other);
  [[nodiscard]] bool contains(Number number) const;
  [[nodiscard]] bool is_empty() const;
  [[nodiscard]] bool is_everything() const;
};

// Texts that are in `range`, whether they are read exactly or rounded to a double.
Automaton number_spellings(const NumberRange& range, Budget& budget);
// The same for the items of a set. Two of these texts have the same value, even as doubles, only if
// they differ by zeros at the end of a fraction.
Automaton comparable_spellings(const NumberRange& range, Budget& budget);
// The texts for a listed number. Those that are comparable have no exponent.
std::vector<std::string> spellings_of(Number value, bool is_comparable);

}  // namespace lockstep::grammar
