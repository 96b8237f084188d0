// The global functions: jinja2's range, dict and namespace, and the two that transformers adds.
#include <algorithm>
#include <ctime>

#include "base/encoding/utf8.h"
#include "base/error.h"
#include "base/platform/system.h"
#include "text/jinja/builtins/builtin.h"
#include "text/jinja/builtins/time_format.h"
#include "text/jinja/values/access.h"
#include "text/jinja/values/printing.h"

namespace lockstep::jinja {
namespace {

Value range(const Call& call) {
  const bool has_start = call.bound[1] != nullptr;
  const int64_t stop = call[has_start ? 1 : 0].as_integer();
  const int64_t step = call.integer(2, 1);
  if (step == 0) fail(ErrorKind::kInvalidArgument, "the step of a range is zero");
  List numbers(call.budget);
  for (int64_t i = has_start ? call[0].as_integer() : 0; step > 0 ? i < stop : i > stop;) {
    if (numbers.size() == kMaxRangeLength) {
      fail(ErrorKind::kLimit, "a range is longer than the limit of {} items", kMaxRangeLength);
    }
    numbers.push(Value::integer(i));
    if (__builtin_add_overflow(i, step, &i)) break;
  }
  return Value(std::move(numbers), Kind::kRange);
}

Value make_dict(const Call& call) {
  const List& positional = call.arguments.positional;
  if (positional.size() > 1) {
    fail(ErrorKind::kInvalidArgument, "expected one dict to copy, found {}", positional.size());
  }
  Dict dict(call.budget);
  for (const Value& source : positional) {
    source.require_defined();
    if (source.is(Kind::kDict)) {
      for (const auto& [key, value] : source.as_dict()) dict.set(key, value);
      continue;
    }
    for (const Value& item : Items(call.budget, source)) {
      const Items pair(call.budget, item);
      if (pair.size() != 2) item.fail_expected("a key and a value");
      dict.set(pair[0], pair[1]);
    }
  }
  for (const auto& [name, value] : call.arguments.keywords()) dict.set(name, value);
  return Value(std::move(dict));
}

Value make_namespace(const Call& call) {
  const Value initial = make_dict(call);
  Dict& attributes = call.runtime.namespaces.emplace_back(call.budget);
  for (const auto& [name, value] : initial.as_dict()) set_attribute(attributes, name, value);
  // A pointer that owns nothing.
  return {Kind::kNamespace, std::shared_ptr<void>(std::shared_ptr<void>(), &attributes)};
}

Value raise_exception(const Call& call) {
  constexpr size_t kMaxCodePoints = 1000;
  const Value message = to_string(call.budget, call[0]);
  const size_t end = skip_code_points(message.as_bytes(), 0, kMaxCodePoints);
  fail(ErrorKind::kInvalidArgument, "{}{}", message.as_bytes().substr(0, end),
       end < message.as_text().size() ? "..." : "");
}

// A pinned time is in UTC, and the present one in the local zone.
std::chrono::local_seconds calendar_time(std::optional<int64_t> pinned_seconds) {
  using namespace std::chrono;
  const local_seconds time(seconds(pinned_seconds.value_or(std::time(nullptr))));
  if (time < local_days(1y / 1 / 1) || time >= local_days(10000y / 1 / 1)) {
    fail(ErrorKind::kInvalidArgument, "expected a time in the years 1 to 9999, found {} s",
         time.time_since_epoch().count());
  }
  const std::optional<std::tm> here =
      pinned_seconds ? std::nullopt : local_time(time.time_since_epoch().count());
  if (!here) return time;
  return local_days(year(here->tm_year + 1900) / (here->tm_mon + 1) / here->tm_mday) +
         hours(here->tm_hour) + minutes(here->tm_min) + seconds(here->tm_sec);
}

// Directives are formatted one by one, so that the rest of the pattern keeps its marks.
Value strftime_now(const Call& call) {
  constexpr size_t kDirectiveSteps = 64;
  const Text& pattern = call.text(0);
  const std::string_view bytes = pattern.bytes();
  const std::chrono::local_seconds time = calendar_time(call.runtime.now_seconds);

  Text result(call.budget);
  for (size_t offset = 0;;) {
    call.budget.spend(kDirectiveSteps);
    const size_t begin = std::min(bytes.find('%', offset), bytes.size());
    result.append(pattern, offset, begin);
    if (begin == bytes.size()) return Value(std::move(result));
    const size_t letter = bytes.find_first_not_of("-_0^", begin + 1);
    const std::optional<std::string> field =
        letter > begin + 2 ? std::nullopt
                           : format_time(bytes.substr(begin + 1, letter - begin), time);
    if (!field) fail_unknown("time format", bytes.substr(begin));
    offset = letter + 1;
    result.append(*field, pattern.origin_at(begin));
  }
}

constexpr auto kGlobals = std::to_array<Builtin>({
    {"dict", make_dict, kVariadic},
    {"namespace", make_namespace, kVariadic},
    {"raise_exception", raise_exception, 1, {"message"}},
    {"range", range, 1, {"start", "stop", "step"}},
    {"strftime_now", strftime_now, 1, {"format"}},
    {"cycler", nullptr},
    {"joiner", nullptr},
    {"lipsum", nullptr},
});

}  // namespace

const Builtin* find_global(std::string_view name) { return find_builtin(kGlobals, name); }

}  // namespace lockstep::jinja
