#include "server/ollama/fields.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <charconv>

#include "base/json_value.h"

namespace lockstep::server::ollama {
namespace {

// Go's form: numbers that each have a unit. A number alone is taken as seconds.
std::optional<double> seconds_in(std::string_view text) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"ns", 1e-9}, {"us", 1e-6}, {"µs", 1e-6}, {"ms", 1e-3}, {"s", 1}, {"m", 60}, {"h", 3600}};
  const double sign = text.starts_with('-') ? -1 : 1;
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  double seconds = 0;
  for (bool is_first = true; is_first || !text.empty(); is_first = false) {
    if (text.empty() || text.find_first_of("0123456789.") != 0) return std::nullopt;
    double count = 0;
    const auto [end, error] =
        std::from_chars(text.data(), text.data() + text.size(), count, std::chars_format::fixed);
    if (error != std::errc()) return std::nullopt;
    text.remove_prefix(static_cast<size_t>(end - text.data()));
    if (is_first && text.empty()) return sign * count;
    const auto* unit = std::ranges::find_if(
        kUnits, [&](const auto& each) { return text.starts_with(each.first); });
    if (unit == std::end(kUnits)) return std::nullopt;
    text.remove_prefix(unit->first.size());
    seconds += count * unit->second;
  }
  return sign * seconds;
}

// Ollama's penalties look back over a window, and ours over everything. So a window is harmless
// only if it is the whole, or empty, or no penalty is in force.
void read_penalty_window(const JsonField& options, const SamplingOptions& defaults,
                         Json& settings) {
  const JsonField window = options["repeat_last_n"];
  settings.erase("repeat_last_n");
  if (!window || window.is_negative()) return;
  if (window.whole() == 0) {
    settings.update({{"repetition_penalty", 1}, {"presence_penalty", 0}, {"frequency_penalty", 0}});
    return;
  }
  const auto is_in_force = [&](std::string_view name, std::optional<float> usual, float neutral) {
    return options[name].real().value_or(usual.value_or(neutral)) != neutral;
  };
  if (is_in_force("repeat_penalty", defaults.repetition_penalty, 1) ||
      is_in_force("presence_penalty", defaults.presence_penalty, 0) ||
      is_in_force("frequency_penalty", defaults.frequency_penalty, 0))
    window.refuse("Lockstep's penalties count every token; send -1, or leave it out");
}

}  // namespace

KeepAlive read_keep_alive(const JsonField& given) {
  if (!given) return std::nullopt;
  const std::optional<double> seconds = given.is_text() ? seconds_in(given.text())
                                        : given.value().is_number()
                                            ? std::optional(given.value().get<double>())
                                            : std::nullopt;
  if (!seconds) given.reject(R"(a number of seconds, or a duration such as "5m")");
  const std::chrono::duration<double> time(*seconds);
  if (*seconds < 0 || time > kKeepForever) return kKeepForever;
  return std::chrono::ceil<std::chrono::milliseconds>(time);
}

JsonField settings_of(const JsonField& body, const SamplingOptions& defaults) {
  const JsonField options = body["options"];
  Json settings = options ? options.object().value() : Json::object();
  read_penalty_window(options, defaults, settings);
  if (options["seed"].is_among("[-1]")) settings.erase("seed");
  if (const JsonField most = options["num_predict"])
    settings["max_tokens"] = most.is_negative() ? Json(-1) : Json(*most.whole());
  if (const JsonField think = body["think"]; think.is_text()) {
    settings["reasoning_effort"] = think.text();
  } else if (think) {
    settings["enable_thinking"] = *think.flag();
  }
  settings["stream"] = body["stream"].flag().value_or(true);
  if (const JsonField salt = body["cache_salt"]) settings["cache_salt"] = salt.text();
  return JsonField(std::move(settings));
}

std::string model_name_in(const JsonField& body) {
  const std::string name = body["model"].text_or("");
  return name.empty() ? body["name"].text_or("") : name;
}

std::string timestamp(std::chrono::system_clock::time_point time) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(time);
  return fmt::format("{:%FT%T}.{:06}Z", fmt::gmtime(std::chrono::system_clock::to_time_t(whole)),
                     std::chrono::floor<std::chrono::microseconds>(time - whole).count());
}

}  // namespace lockstep::server::ollama
