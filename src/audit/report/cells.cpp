// The words and figures that the table and the page share.
#include "audit/report/report.h"
#include "base/error.h"

namespace lockstep::audit {
namespace {

std::string shell_word(std::string_view text) {
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? R"('\'')" : std::string(1, c);
  return word + "'";
}

}  // namespace

Cells finding_cells(const Report& report) {
  Cells cells = {{"Condition", "Verdict", "Largest", "KL", "Top token", "Reused", "Note"}};
  for (const Finding& finding : report.findings) {
    const Gap& gap = finding.gap;
    const auto measured = [&](const std::string& text) { return gap.rows.empty() ? "-" : text; };
    cells.push_back(
        {finding.condition, std::string(kVerdictNames[static_cast<size_t>(finding.verdict)]),
         measured(fmt::format("{:.3g}", gap.largest())),
         measured(fmt::format("{:.3g}", gap.mean_kl())),
         measured(fmt::format("{}/{}", gap.same_tops(), gap.rows.size())),
         finding.reused_tokens ? std::to_string(*finding.reused_tokens) : "-", finding.note});
  }
  if (!report.is_of_encoder) return cells;
  for (std::vector<std::string>& row : cells) row.erase(row.begin() + 3, row.end() - 1);
  return cells;
}

Cells speed_cells(const Report& report) {
  if (report.speeds.empty()) return {};
  Cells cells = {{"Tokens/s", "A", "B", "B over A, A first", "B over A, B first", "Verdict"}};
  for (const SpeedRow& row : report.speeds) {
    cells.push_back({row.measure, fmt::format("{:.1f}", row.first),
                     fmt::format("{:.1f}", row.second), fmt::format("{:+.1f}%", 100 * row.in_order),
                     fmt::format("{:+.1f}%", 100 * row.mirrored), row.verdict});
  }
  return cells;
}

std::string mismatch_text(const Mismatch& mismatch) {
  return fmt::format("the first differing token is at {}: {} instead of {}, with {}{}",
                     mismatch.position, excerpt(mismatch.found), excerpt(mismatch.expected),
                     mismatch.top_two_gap
                         ? fmt::format("a top-two gap of {:.3g}", *mismatch.top_two_gap)
                         : "no gap to judge it by",
                     mismatch.is_explained ? "" : "; no rounding explains it");
}

std::string command_of(const Exchange& exchange) {
  if (!exchange.target.starts_with("--"))
    return fmt::format("curl {} --json {}", shell_word(exchange.target), shell_word(exchange.body));
  return fmt::format("{} {}", exchange.target, exchange.body);
}

}  // namespace lockstep::audit
