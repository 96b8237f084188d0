// The report for a program.
#include <cmath>

#include "audit/report/report.h"
#include "base/json.h"
#include "base/json_writer.h"

namespace lockstep::audit {
namespace {

JsonObject finding_json(const Finding& finding) {
  const Gap& gap = finding.gap;
  JsonObject object;
  object.text("condition", finding.condition)
      .text("verdict", kVerdictNames[static_cast<size_t>(finding.verdict)])
      .real("largest_difference", gap.largest())
      .real("kl", gap.mean_kl())
      .whole("rows", gap.rows.size())
      .whole("same_top_tokens", gap.same_tops())
      .raw("reused_tokens", finding.reused_tokens ? std::to_string(*finding.reused_tokens) : "null")
      .text("note", finding.note);
  if (gap.parting) {
    object.object("first_differing_token",
                  JsonObject()
                      .whole("position", gap.parting->position)
                      .text("expected", gap.parting->expected)
                      .text("found", gap.parting->found)
                      .real("top_two_gap", gap.parting->top_two_gap.value_or(NAN)));
  }
  if (!finding.is_departure()) return object;
  JsonList rows;
  for (const RowGap& row : gap.rows) {
    rows.add(JsonObject()
                 .whole("position", row.position)
                 .real("difference", row.difference)
                 .real("kl", row.kl));
  }
  JsonList requests;
  for (const auto& [role, target, body] : finding.exchanges)
    requests.add(JsonObject().text("role", role).text("target", target).raw("body", body));
  return object.list("by_position", rows).list("requests", requests);
}

}  // namespace

std::string json_of(const Report& report, bool has_passed) {
  JsonObject object;
  object.flag("passed", has_passed).text("title", report.title);
  for (const auto& [name, value] : report.facts) object.text(name, value);
  JsonList speeds;
  for (const SpeedRow& row : report.speeds) {
    speeds.add(JsonObject()
                   .text("measure", row.measure)
                   .real("a_tokens_per_second", row.first)
                   .real("b_tokens_per_second", row.second)
                   .real("difference_with_a_first", row.in_order)
                   .real("difference_with_b_first", row.mirrored)
                   .text("verdict", row.verdict));
  }
  if (!speeds.empty()) object.list("speeds", speeds);
  JsonList findings;
  for (const Finding& finding : report.findings) findings.add(finding_json(finding));
  JsonList warnings;
  for (const std::string& warning : report.warnings) warnings.raw(json_string(warning));
  return object.list("findings", findings)
      .text("rule", report.rule)
      .list("warnings", warnings)
      .line();
}

}  // namespace lockstep::audit
