// The report for a terminal.
#include <algorithm>

#include "audit/report/report.h"
#include "base/error.h"

namespace lockstep::audit {
namespace {

constexpr size_t kLineColumns = 100;

std::string aligned(const Cells& cells) {
  if (cells.empty()) return "";
  std::vector<size_t> widths(cells[0].size());
  for (const auto& row : cells) {
    for (size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size() + 2);
  }
  std::string text = "\n";
  for (const auto& row : cells) {
    for (size_t i = 0; i < row.size(); ++i)
      text += fmt::format("{:<{}}", printable(row[i]), widths[i]);
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

std::string wrapped(std::string text) {
  for (size_t start = 0; text.size() - start > kLineColumns;) {
    const size_t space = text.rfind(' ', start + kLineColumns);
    if (space == text.npos || space <= start) break;
    text[space] = '\n';
    start = space + 1;
  }
  return text + "\n";
}

}  // namespace

std::string table_of(const Report& report) {
  std::string text = printable(report.title) + "\n";
  for (const auto& [name, value] : report.facts)
    text += fmt::format("{:<13}{}\n", name, printable(value));
  text += aligned(speed_cells(report)) + aligned(finding_cells(report));
  std::string remarks;
  for (const Finding& finding : report.findings) {
    if (const std::optional<Mismatch>& mismatch = finding.gap.mismatch)
      remarks += fmt::format("{}: {}\n", finding.condition, printable(mismatch_text(*mismatch)));
  }
  for (const std::string& warning : report.warnings)
    remarks += "warning: " + printable(warning) + "\n";
  if (!remarks.empty()) text += "\n" + remarks;
  return report.rule.empty() ? text : text + "\n" + wrapped(report.rule);
}

std::string reproductions_of(const Report& report, Requirement requirement) {
  std::string text;
  for (const Finding& finding : report.findings) {
    if (!finding.fails(requirement)) continue;
    text += fmt::format("\nTo reproduce {}:\n", finding.condition);
    for (const Exchange& exchange : finding.exchanges)
      text += fmt::format("# {}\n{}\n", exchange.role, printable(command_of(exchange)));
  }
  return text;
}

}  // namespace lockstep::audit
