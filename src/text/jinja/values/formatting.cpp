// Python's two ways to fill a pattern: `pattern % values` and `pattern.format(...)`.
#include <algorithm>
#include <cmath>
#include <optional>

#include "base/encoding/utf8.h"
#include "base/error.h"
#include "text/jinja/builtins/builtin.h"
#include "text/jinja/values/printing.h"
#include "text/jinja/values/string_algorithms.h"

namespace lockstep::jinja {
namespace {

constexpr size_t kFieldSteps = 16;

struct Field {
  std::string_view spelling;  // for messages
  char fill = ' ';
  char align = 0;  // '<', '>', '^', '=' (after the sign) or 0 for the default
  char sign = 0;   // '+', ' ' or 0
  bool grouped = false;
  size_t width = 0;
  std::optional<size_t> precision;
  char type = 0;
};

[[noreturn]] void fail_field(std::string_view spelling) { fail_unknown("format", spelling); }

// Removes and returns the first character of `rest` if it is one of `choices`, or else gives 0.
char take(std::string_view& rest, std::string_view choices) {
  if (rest.empty() || choices.find(rest.front()) == kNotFound) return 0;
  const char taken = rest.front();
  rest.remove_prefix(1);
  return taken;
}

size_t take_number(std::string_view& rest) {
  constexpr size_t kBeyondAnyLimit = size_t{1} << 40;
  size_t number = 0;
  while (const char digit = take(rest, "0123456789")) {
    number = std::min(number * 10 + (digit - '0'), kBeyondAnyLimit);
  }
  return number;
}

// Without the sign.
std::string spell_magnitude(Budget& budget, const Value& value, const Field& field) {
  if (std::string_view("dxXob").find(field.type) != kNotFound) {
    if (field.precision) fail_field(field.spelling);
    const auto bits = static_cast<uint64_t>(value.as_integer());
    const uint64_t magnitude = value.as_integer() < 0 ? 0 - bits : bits;
    return fmt::format(fmt::runtime(fmt::format("{{:{}}}", field.type)), magnitude);
  }
  const double magnitude = std::fabs(value.as_real());
  if (field.type == 0 && !field.precision) {
    return std::string(to_string(budget, Value::real(magnitude)).as_bytes());
  }
  constexpr size_t kMaxPrecision = 100;
  const size_t precision = field.precision.value_or(6);
  if (field.type == 0 || field.type == 's' || precision > kMaxPrecision) fail_field(field.spelling);
  std::string digits =
      fmt::format(fmt::runtime(fmt::format("{{:.{}{}}}", precision, field.type)), magnitude);
  budget.spend(kFieldSteps * digits.size());
  return digits;
}

Value spell_number(Budget& budget, const Value& value, Field field) {
  if (field.type == 0 && !value.is(Kind::kFloat)) field.type = 'd';
  std::string digits = spell_magnitude(budget, value, field);
  if (field.grouped) {
    if (field.align == '=') fail_field(field.spelling);
    size_t end = std::min(digits.find_first_not_of("0123456789"), digits.size());
    for (; end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  }
  const char sign = std::signbit(value.as_real()) ? '-' : field.sign;
  const size_t size = digits.size() + (sign != 0 ? 1 : 0);
  if (field.align == '=' && field.width > size) digits.insert(0, field.width - size, field.fill);
  if (sign != 0) digits.insert(0, 1, sign);
  return Value::string(budget, digits);
}

void append_field(Budget& budget, Text& out, const Value& value, const Field& field) {
  budget.check_text_size(field.width);
  Value text = value;
  if (!value.is(Kind::kString) || (field.type != 0 && field.type != 's')) {
    text = spell_number(budget, value, field);
  } else if (field.precision) {
    budget.spend_scan(value.as_text().size());
    text = substring(budget, value.as_text(), 0,
                     skip_code_points(value.as_bytes(), 0, *field.precision));
  }
  const Value fill = Value::string(budget, {&field.fill, 1});
  const auto widen = [&](size_t width, Side side) {
    text = pad(budget, text.as_text(), static_cast<int64_t>(width), fill.as_text(), side);
  };
  if (field.align == '^') {
    widen((field.width + count_code_points(text.as_bytes())) / 2, Side::kLeft);
  }
  const bool left_aligned = field.align == '<' || (field.align == 0 && value.is(Kind::kString));
  widen(field.width, left_aligned || field.align == '^' ? Side::kRight : Side::kLeft);
  out.append(text.as_text());
}

Value to_repr(Budget& budget, const Value& value) {
  Text text(budget);
  append_repr(text, value);
  return Value(std::move(text));
}

// Reads what follows "%" or "%(name)".
Field take_percent_field(std::string_view& rest) {
  Field field{.spelling = rest, .align = '>'};
  bool zeros = false;
  while (const char flag = take(rest, "-+ 0")) {
    if (flag == '-') field.align = '<';
    if (flag == '0') zeros = true;
    if (flag == '+' || (flag == ' ' && field.sign == 0)) field.sign = flag;
  }
  field.width = take_number(rest);
  if (take(rest, ".") != 0) field.precision = take_number(rest);
  field.type = take(rest, "srdixXoeEfFgG");
  if (field.type == 0) fail_field(field.spelling);
  if (zeros && field.align == '>' && field.type != 's' && field.type != 'r') {
    field.fill = '0';
    field.align = '=';
  }
  if (field.type == 'i') field.type = 'd';
  return field;
}

// Reads what follows the colon in "{name:...}".
Field parse_brace_field(std::string_view rest) {
  Field field{.spelling = rest};
  const bool has_fill = rest.size() >= 2 && std::string_view("<>^=").find(rest[1]) != kNotFound;
  if (has_fill) {
    field.fill = rest.front();
    rest.remove_prefix(1);
  }
  field.align = take(rest, "<>^=");
  field.sign = take(rest, "+ ");
  if (take(rest, "0") != 0) {
    if (!has_fill) field.fill = '0';
    if (field.align == 0) field.align = '=';
  }
  field.width = take_number(rest);
  field.grouped = take(rest, ",") != 0;
  if (take(rest, ".") != 0) field.precision = take_number(rest);
  field.type = take(rest, "sdxXobeEfFgG");
  if (!rest.empty()) fail_field(field.spelling);
  return field;
}

const Value& positional_value(const List& values, size_t index) {
  if (index >= values.size()) fail(ErrorKind::kInvalidArgument, "too few values for the format");
  return values[index];
}

const Value& named_value(const Dict& values, std::string_view name) {
  const Value* value = values.find(name);
  if (value == nullptr) {
    fail(ErrorKind::kInvalidArgument, "the format has no value for {}", excerpt(name));
  }
  return *value;
}

// Copies `pattern` from `rest` up to one of `stops`, and returns whether there was one.
bool copy_until(Text& out, const Text& pattern, std::string_view& rest, std::string_view stops) {
  const size_t begin = pattern.size() - rest.size();
  const size_t size = std::min(rest.find_first_of(stops), rest.size());
  out.charge().budget().spend(kFieldSteps);
  out.append(pattern, begin, begin + size);
  rest.remove_prefix(size);
  return !rest.empty();
}

// Copies one of the two characters of "%%", "{{" or "}}", if `rest` starts with them.
bool copy_doubled(Text& out, const Text& pattern, std::string_view& rest) {
  if (rest.size() < 2 || rest[0] != rest[1]) return false;
  out.append(rest.substr(0, 1), pattern.origin_at(pattern.size() - rest.size()));
  rest.remove_prefix(2);
  return true;
}

}  // namespace

Value format_percent(Budget& budget, const Text& pattern, const Value& values) {
  budget.spend(pattern.size());
  const List single(budget, {&values, 1});
  const List& positional = values.is(Kind::kTuple) ? values.as_list() : single;
  size_t used = 0;
  Text out(budget);
  for (std::string_view rest = pattern.bytes(); copy_until(out, pattern, rest, "%");) {
    if (copy_doubled(out, pattern, rest)) continue;
    rest.remove_prefix(1);
    Value value;
    if (const size_t close = rest.starts_with('(') ? rest.find(')') : kNotFound;
        close != kNotFound) {
      value = named_value(values.as_dict(), rest.substr(1, close - 1));
      rest.remove_prefix(close + 1);
    } else {
      value = positional_value(positional, used++);
    }
    Field field = take_percent_field(rest);
    if (field.type == 's' || field.type == 'r') {
      value = field.type == 's' ? to_string(budget, value) : to_repr(budget, value);
      field.type = 's';
    } else if (field.type == 'd' && value.is(Kind::kFloat)) {
      value = truncate_to_integer(value.as_real());
    }
    append_field(budget, out, value, field);
  }
  // Python treats any subscriptable value as a mapping, which the pattern need not use.
  const bool mapping =
      values.is(Kind::kDict) || values.is(Kind::kList) || values.is(Kind::kUndefined);
  if (used < positional.size() && !mapping) {
    fail(ErrorKind::kInvalidArgument, "too many values for the format");
  }
  return Value(std::move(out));
}

Value format_braces(Budget& budget, const Text& pattern, const List& positional,
                    const Dict& keywords) {
  budget.spend(pattern.size());
  size_t used = 0;
  Text out(budget);
  for (std::string_view rest = pattern.bytes(); copy_until(out, pattern, rest, "{}");) {
    if (copy_doubled(out, pattern, rest)) continue;
    const size_t close = rest.find('}');
    if (close == 0 || close == kNotFound) {
      fail(ErrorKind::kInvalidArgument, "the format has an unmatched brace at {}", excerpt(rest));
    }
    const std::string_view spelling = rest.substr(0, close + 1);
    std::string_view inside = rest.substr(1, close - 1);
    rest.remove_prefix(close + 1);

    const std::string_view name = inside.substr(0, inside.find_first_of("!:.["));
    inside.remove_prefix(name.size());
    std::string_view after_digits = name;
    const size_t index = name.empty() ? used++ : take_number(after_digits);
    Value value =
        after_digits.empty() ? positional_value(positional, index) : named_value(keywords, name);
    if (take(inside, "!") != 0) {
      const char conversion = take(inside, "rs");
      if (conversion == 0) fail_field(spelling);
      value = conversion == 's' ? to_string(budget, value) : to_repr(budget, value);
    }
    if (!inside.empty() && take(inside, ":") == 0) fail_field(spelling);
    if (inside.empty()) {
      append_str(out, value);
    } else {
      append_field(budget, out, value, parse_brace_field(inside));
    }
  }
  return Value(std::move(out));
}

}  // namespace lockstep::jinja
