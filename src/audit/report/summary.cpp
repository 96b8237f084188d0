// What a report comes to, and how to read it, in sentences.
#include <algorithm>

#include "audit/report/report.h"
#include "base/message_text.h"

namespace lockstep::audit {
namespace {

std::vector<std::string> conditions_called(const Report& report, Verdict verdict) {
  std::vector<std::string> names;
  for (const Finding& finding : report.findings) {
    if (finding.verdict == verdict) names.push_back(finding.condition);
  }
  return names;
}

}  // namespace

Summary summary_of(const Report& report) {
  constexpr std::pair<Verdict, std::string_view> kDepartures[] = {
      {Verdict::kWrong, "Wrong: more differs than rounding can explain"},
      {Verdict::kFailed, "Failed: answers could not be had, or could not be judged"},
      {Verdict::kRounding, "Not exact: the results differ by rounding"}};
  for (const auto& [verdict, words] : kDepartures) {
    if (const std::vector<std::string> names = conditions_called(report, verdict); !names.empty())
      return {verdict, fmt::format("{}, in {}.", words, list_text(names))};
  }
  if (!meets(report, Requirement::kExact))
    return {Verdict::kNotExercised, "Nothing was exercised, so nothing is known about exactness."};
  const size_t exact = conditions_called(report, Verdict::kExact).size();
  const size_t idle = conditions_called(report, Verdict::kNotExercised).size();
  return {Verdict::kExact,
          fmt::format("Exact: nothing differed in {} condition{}.{}", exact, exact == 1 ? "" : "s",
                      idle == 0 ? "" : fmt::format(" Another {} could not be exercised.", idle))};
}

std::string_view meaning_of_column(std::string_view heading) {
  constexpr std::pair<std::string_view, std::string_view> kMeanings[] = {
      {"Condition",
       "What was changed from the cold run, which has no cache and no other requests."},
      {"Verdict",
       "How the results compare with the cold run's. \"Not exercised\" means that the "
       "condition could not be brought about, and \"sound\" that a result which has no "
       "cold run to match made sense."},
      {"Largest", "The largest difference of any one number from the cold run's."},
      {"KL",
       "How far the probabilities of the next token moved: their mean Kullback-Leibler "
       "divergence, in nats. It is 0 if they are equal."},
      {"Top token", "The positions at which the likeliest token was the same, of those compared."},
      {"Reused", "The prompt's tokens that came from a cache, which shows that one was in use."},
      {"Note", "What happened, as evidence that the condition held."}};
  const auto* found =
      std::ranges::find_if(kMeanings, [&](const auto& entry) { return entry.first == heading; });
  return found != std::end(kMeanings) ? found->second : "";
}

}  // namespace lockstep::audit
