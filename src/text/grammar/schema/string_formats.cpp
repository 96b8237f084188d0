#include "text/grammar/schema/string_formats.h"

#include <algorithm>

namespace lockstep::grammar {
namespace {

std::string date_pattern() {
  const std::string by_four = "(0[48]|[2468][048]|[13579][26])";
  return R"(((\d{3}[1-9]|\d\d[1-9]0|\d[1-9]00|[1-9]000)-)"
         R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))"
         R"(|(\d\d)" +
         by_four + "|" + by_four + "00)-02-29)";
}

std::string time_pattern() {
  const std::string minute = R"(([01]\d|2[0-3]):[0-5]\d)";
  return minute + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + minute + ")";
}

// RFC 3339, appendix A.
std::string duration_pattern() {
  const std::string_view count = R"(\d{1,9})";
  const std::string time = fmt::format("T({0}H({0}M({0}S)?)?|{0}M({0}S)?|{0}S)", count);
  return fmt::format("P(({0}Y({0}M({0}D)?)?|{0}M({0}D)?|{0}D)({1})?|{1}|{0}W)", count, time);
}

std::string ipv4_pattern() {
  const std::string part = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  return part + R"((\.)" + part + "){3}";
}

std::string ipv6_pattern() {
  const std::string group = "[0-9a-fA-F]{1,4}";
  const auto groups = [&](int least, int most) {
    if (most == 0) return std::string();
    return fmt::format("({0}(:{0}){{{1},{2}}}){3}", group, std::max(least, 1) - 1, most - 1,
                       least == 0 ? "?" : "");
  };
  std::string pattern = groups(8, 8);
  for (int before = 0; before < 8; ++before)
    pattern += "|" + groups(before, before) + "::" + groups(0, 7 - before);
  return pattern;
}

// A character of a URI: one that is never reserved, a sub-delimiter, an escape, or one of `more`.
std::string uri_character(std::string_view more) {
  return fmt::format("([-A-Za-z0-9._~!$&'()*+,;={}]|%[0-9A-Fa-f]{{2}})", more);
}

std::string uri_ending() {
  return R"((\?)" + uri_character(":@/?") + "*)?(#" + uri_character(":@/?") + "*)?";
}

std::string uri_pattern() {
  const std::string path = "(/" + uri_character(":@/") + "*)?";
  const std::string authority =
      "(" + uri_character(":") + "+@)?" + uri_character("") + R"(+(:\d{1,5})?)";
  return "[A-Za-z][-A-Za-z0-9+.]{0,31}:(//(" + authority + path + "|/" + uri_character(":@/") +
         "*)|/?" + uri_character(":@") + "+" + path + ")" + uri_ending();
}

std::string relative_uri_pattern() {
  return "(/|/?" + uri_character("@") + "+(/" + uri_character(":@/") + "*)?)?" + uri_ending();
}

std::string uuid_pattern(std::string_view version, std::string_view variant) {
  return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9a-fA-F]", version,
                     variant);
}

StringFormat whole(const std::string& pattern) { return {"^(" + pattern + ")$"}; }

}  // namespace

std::optional<StringFormat> string_format(std::string_view name) {
  if (name == "date") return whole(date_pattern());
  if (name == "time") return whole(time_pattern());
  if (name == "date-time") return whole(date_pattern() + "T" + time_pattern());
  if (name == "duration") return whole(duration_pattern());
  if (name == "uuid" || name == "guid") return whole(uuid_pattern("[0-9a-fA-F]", "[0-9a-fA-F]"));
  if (name.size() == 5 && name.starts_with("uuid") && name[4] >= '1' && name[4] <= '8')
    return whole(uuid_pattern(name.substr(4), "[89abAB]"));
  if (name == "ipv4") return whole(ipv4_pattern());
  if (name == "ipv6") return whole(ipv6_pattern());
  if (name == "ipvanyaddress") return whole(ipv4_pattern() + "|" + ipv6_pattern());
  const std::string ipv4_interface = ipv4_pattern() + R"((/(3[0-2]|[12]?\d))?)";
  const std::string ipv6_interface = "(" + ipv6_pattern() + R"()(/(12[0-8]|1[01]\d|[1-9]?\d))?)";
  if (name == "ipv4interface") return whole(ipv4_interface);
  if (name == "ipv6interface") return whole(ipv6_interface);
  if (name == "ipvanyinterface") return whole(ipv4_interface + "|" + ipv6_interface);
  if (name == "fraction") return whole(R"(-?\d{1,20}(/[1-9]\d{0,19}|\.\d{1,20})?)");
  const std::string label = "[A-Za-z0-9]([-A-Za-z0-9]{0,61}[A-Za-z0-9])?";
  if (name == "hostname" || name == "idn-hostname")
    return StringFormat{"^(?!.*--)" + label + R"((\.)" + label + ")*$", 253};
  if (name == "email" || name == "idn-email") {
    const std::string word = "[-A-Za-z0-9_%+']+";
    return StringFormat{"^(?=[^@]{1,64}@)(?!.*@.*--)" + word + R"((\.)" + word + ")*@(" + label +
                            R"(\.)+[A-Za-z]{2,24}$)",
                        254};
  }
  if (name == "uri" || name == "iri" || name == "url") return whole(uri_pattern());
  if (name == "uri-reference" || name == "iri-reference")
    return whole(uri_pattern() + "|" + relative_uri_pattern());
  if (name == "json-pointer") return whole("(/([^~]|~[01])*)?");
  if (name == "relative-json-pointer") return whole(R"((0|[1-9]\d{0,8})(#|/([^~]|~[01])*)?)");
  if (name == "byte" || name == "base64")
    return whole("([A-Za-z0-9+/]{4})*([A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)?");
  return std::nullopt;
}

}  // namespace lockstep::grammar
