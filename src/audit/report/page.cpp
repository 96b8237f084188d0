// The report for a browser.
#include <algorithm>
#include <cmath>

#include "audit/report/report.h"
#include "base/error.h"
#include "base/message_text.h"

namespace lockstep::audit {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 70em; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.4em } h2 { font-size: 1.1em } h3 { font-size: 1em; margin: 0 } dt { font-weight: 600 }
h1, dd, pre, p { overflow-wrap: anywhere } pre { white-space: pre-wrap; font-size: 12px }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 0 1em } dd { margin: 0 }
table { border-collapse: collapse; margin: 1.5em 0; display: block; overflow-x: auto }
th, td { text-align: left; padding: .25em .8em .25em 0; border-bottom: 1px solid #8884 }
th, td:not(:last-child) { white-space: nowrap; vertical-align: top }
main { display: grid; grid-template-columns: repeat(auto-fill, minmax(20em, 1fr)); gap: 1.5em }
section:has(details[open]) { grid-column: 1 / -1 }
svg { width: 100%; max-width: 28em; font-size: 11px; fill: currentColor } line { stroke: #8886 }
.exact, .sound { color: #1a8f4c } .rounding, .warning { color: #b7791f }
.wrong, .failed { color: #d93636 } .not { color: #888 }
</style>
)";

// By the headings of finding_cells().
constexpr std::pair<std::string_view, std::string_view> kColumnMeanings[] = {
    {"Condition", "What was changed from the cold run, which has no cache and no other requests."},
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

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : printable(text)) {
    const bool is_markup = std::string_view("&<>\"'").find(c) != std::string_view::npos;
    result += is_markup ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return result;
}

std::string html_table(const Cells& cells, bool has_verdicts) {
  if (cells.empty()) return "";
  std::string html = "<table>\n";
  for (const auto& row : cells) {
    const bool is_heading = &row == &cells[0];
    html += "<tr>";
    for (size_t i = 0; i < row.size(); ++i) {
      const bool is_verdict = has_verdicts && !is_heading && i == 1;
      html += fmt::format("<{0}{1}>{2}</{0}>", is_heading ? "th" : "td",
                          is_verdict ? " class=\"" + escaped(row[i]) + "\"" : "", escaped(row[i]));
    }
    html += "</tr>\n";
  }
  return html + "</table>\n";
}

// Differences by position, on one logarithmic scale for every plot, with a line of its own for 0.
std::string plot_of(const Finding& finding) {
  constexpr double kLeft = 50, kRight = 330, kTop = 10, kZero = 130;
  const auto y_of = [](double difference) {
    if (difference == 0) return kZero;
    return kTop + 12.5 * (2 - std::clamp(std::log10(difference), -6.0, 2.0));
  };
  std::string svg = R"(<svg viewBox="0 0 340 160" role="img" aria-label="Difference by position">)";
  for (const double mark : {100.0, 1.0, 1e-2, 1e-4, 1e-6, 0.0}) {
    svg += fmt::format(R"(<line x1="{0}" x2="{1}" y1="{2}" y2="{2}"/>)"
                       R"(<text x="{3}" y="{4}" text-anchor="end">{5}</text>)",
                       kLeft, kRight, y_of(mark), kLeft - 4, y_of(mark) + 4, mark);
  }
  const auto [first, last] = std::ranges::minmax(finding.gap.rows, {}, &RowGap::position);
  const auto span = static_cast<double>(std::max<size_t>(last.position - first.position, 1));
  for (const RowGap& row : finding.gap.rows) {
    const double share = static_cast<double>(row.position - first.position) / span;
    svg += fmt::format(R"(<circle class="{}" fill="currentColor" cx="{:.1f}" cy="{:.1f}" r="2.5">)"
                       "<title>{}: {:.3g}</title></circle>",
                       kVerdictNames[static_cast<size_t>(finding.verdict)],
                       kLeft + 5 + share * (kRight - kLeft - 10), y_of(row.difference),
                       row.position, row.difference);
  }
  return svg + fmt::format(R"(<text x="{}" y="150">position {}</text>)"
                           R"(<text x="{}" y="150" text-anchor="end">{}</text></svg>)",
                           kLeft, first.position, kRight, last.position);
}

std::string section_of(const Finding& finding) {
  if (!finding.is_departure()) return "";
  std::string html = fmt::format("<section><h3>{}</h3>\n", escaped(finding.condition));
  html +=
      finding.gap.rows.empty() ? fmt::format("<p>{}</p>", escaped(finding.note)) : plot_of(finding);
  if (finding.gap.mismatch)
    html += fmt::format("<p>{}</p>", escaped(mismatch_text(*finding.gap.mismatch)));
  html += "<details><summary>The requests that reproduce it</summary>\n";
  for (const Exchange& exchange : finding.exchanges)
    html +=
        fmt::format("<pre># {}\n{}</pre>\n", escaped(exchange.role), escaped(command_of(exchange)));
  return html + "</details></section>\n";
}

std::string definition(std::string_view term, std::string_view meaning) {
  return fmt::format("<dt>{}</dt><dd>{}</dd>\n", escaped(term), escaped(meaning));
}

std::string findings_html(const Report& report) {
  if (report.findings.empty()) return "";
  const Cells cells = finding_cells(report);
  std::string html = html_table(cells, true) + "<h2>How to read the table</h2>\n<dl>";
  for (const auto& [heading, meaning] : kColumnMeanings) {
    if (std::ranges::count(cells[0], heading) > 0) html += definition(heading, meaning);
  }
  html += fmt::format("</dl>\n<p>{}</p>\n", escaped(report.rule));
  std::string sections;
  for (const Finding& finding : report.findings) sections += section_of(finding);
  if (sections.empty()) return html;
  return html +
         "<h2>What differs</h2>\n<p>Each plot has the largest difference at each "
         "position.</p>\n<main>\n" +
         sections + "</main>\n";
}

std::vector<std::string> conditions_called(const Report& report, Verdict verdict) {
  std::vector<std::string> names;
  for (const Finding& finding : report.findings) {
    if (finding.verdict == verdict) names.push_back(finding.condition);
  }
  return names;
}

// The worst verdict, and what the report comes to in a sentence.
std::pair<Verdict, std::string> summary_of(const Report& report) {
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

}  // namespace

std::string page_of(const Report& report) {
  const auto [verdict, sentence] = summary_of(report);
  std::string html = fmt::format(
      "{0}<title>{1}</title>\n<h1 class=\"{2}\">{3}</h1>\n<p>{1}</p>\n<dl>", kHead,
      escaped(report.title), kVerdictNames[static_cast<size_t>(verdict)], escaped(sentence));
  for (const auto& [name, value] : report.setup) html += definition(name, value);
  for (const auto& [name, value] : report.facts) html += definition(name, value);
  html += "</dl>\n" + html_table(speed_cells(report), false);
  if (!report.speeds.empty()) {
    html +=
        "<p>A and B are the two servers' speeds. Each difference is given for both orders of "
        "running them, since the order alone can move it.</p>\n";
  }
  for (const std::string& warning : report.warnings)
    html += fmt::format("<p class=\"warning\">Warning: {}</p>\n", escaped(warning));
  return html + findings_html(report) + "</html>\n";
}

}  // namespace lockstep::audit
