#include "text/jinja/builtins/time_format.h"

#include <fmt/core.h>

#include <array>

#include "base/ascii.h"

namespace lockstep::jinja {
namespace {

namespace chrono = std::chrono;

constexpr auto kDayNames = std::to_array<std::string_view>(
    {"Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"});
constexpr auto kMonthNames =
    std::to_array<std::string_view>({"January", "February", "March", "April", "May", "June", "July",
                                     "August", "September", "October", "November", "December"});

struct CalendarDay {
  explicit CalendarDay(chrono::local_days day)
      : date(day),
        weekday(day),
        year(date.year()),
        days_before((day - chrono::local_days(date.year() / 1 / 1)).count()) {}

  chrono::year_month_day date;
  chrono::weekday weekday;
  int year;
  int64_t days_before;  // in its year
};

struct TimeNumber {
  int64_t value;
  size_t width;
  char padding = '0';
};

std::optional<TimeNumber> time_number(char letter, chrono::local_seconds time) {
  const auto midnight = chrono::floor<chrono::days>(time);
  const CalendarDay day(midnight);
  // An ISO week belongs to the year of its Thursday.
  const CalendarDay thursday(midnight + chrono::days(4) - chrono::days(day.weekday.iso_encoding()));
  const chrono::hh_mm_ss clock(time - midnight);
  const int64_t hour = clock.hours().count();
  const int64_t day_of_month = static_cast<unsigned>(day.date.day());
  switch (letter) {
      // clang-format off
    case 'C': return {{day.year / 100, 1}};
    case 'd': return {{day_of_month, 2}};
    case 'e': return {{day_of_month, 2, ' '}};
    case 'G': return {{thursday.year, 1}};
    case 'g': return {{thursday.year % 100, 2}};
    case 'H': return {{hour, 2}};
    case 'I': return {{(hour + 11) % 12 + 1, 2}};
    case 'j': return {{day.days_before + 1, 3}};
    case 'k': return {{hour, 2, ' '}};
    case 'l': return {{(hour + 11) % 12 + 1, 2, ' '}};
    case 'M': return {{clock.minutes().count(), 2}};
    case 'm': return {{static_cast<unsigned>(day.date.month()), 2}};
    case 'S': return {{clock.seconds().count(), 2}};
    case 'U': return {{(day.days_before + 7 - day.weekday.c_encoding()) / 7, 2}};
    case 'u': return {{day.weekday.iso_encoding(), 1}};
    case 'V': return {{thursday.days_before / 7 + 1, 2}};
    case 'W': return {{(day.days_before + 8 - day.weekday.iso_encoding()) / 7, 2}};
    case 'w': return {{day.weekday.c_encoding(), 1}};
    case 'Y': return {{day.year, 1}};
    case 'y': return {{day.year % 100, 2}};
    default: return std::nullopt;
      // clang-format on
  }
}

std::optional<std::string> time_text(char letter, chrono::local_seconds time) {
  const auto midnight = chrono::floor<chrono::days>(time);
  const CalendarDay day(midnight);
  std::string weekday(kDayNames[day.weekday.c_encoding()]);
  std::string month(kMonthNames[static_cast<unsigned>(day.date.month()) - 1]);
  const bool is_morning = time - midnight < chrono::hours(12);
  // Each letter of `pattern` is a directive.
  const auto joined = [&](std::string_view pattern) {
    std::string text;
    for (const char c : pattern) text += format_time({&c, 1}, time).value_or(std::string(1, c));
    return text;
  };
  switch (letter) {
      // clang-format off
    case 'A': return weekday;
    case 'a': return weekday.substr(0, 3);
    case 'B': return month;
    case 'b': case 'h': return month.substr(0, 3);
    case 'c': return joined("a b e T Y");
    case 'D': case 'x': return joined("m/d/y");
    case 'F': return joined("Y-m-d");
    case 'f': return "000000";  // Python's microseconds
    case 'P': return is_morning ? "am" : "pm";
    case 'p': return is_morning ? "AM" : "PM";
    case 'R': return joined("H:M");
    case 'r': return joined("I:M:S p");
    case 'T': case 'X': return joined("H:M:S");
    case 'Z': case 'z': return "";  // datetime.now() has no zone
    case 'n': return "\n";
    case 't': return "\t";
    case '%': return "%";
    default: return std::nullopt;
      // clang-format on
  }
}

}  // namespace

std::optional<std::string> format_time(std::string_view directive, chrono::local_seconds time) {
  const char flag = directive.size() > 1 ? directive.front() : '\0';
  const char letter = directive.back();
  if (const std::optional<TimeNumber> number = time_number(letter, time)) {
    const std::string digits = std::to_string(number->value);
    const size_t missing = flag == '-' ? 0 : number->width - std::min(number->width, digits.size());
    return std::string(missing, flag == '_' ? ' ' : flag == '0' ? '0' : number->padding) + digits;
  }
  std::optional<std::string> text = time_text(letter, time);
  if (text && flag == '^' && letter != 'P') {
    for (char& c : *text) c = is_ascii_letter(c) ? static_cast<char>(c & ~0x20) : c;
  }
  return text;
}

}  // namespace lockstep::jinja
