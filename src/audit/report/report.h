// A report as a table, as JSON and as a page. All of them escape what a server has sent.
#pragma once

#include "audit/finding.h"

namespace lockstep::audit {

std::string table_of(const Report& report);
// The requests behind each finding that fails.
std::string reproductions_of(const Report& report, Requirement requirement);
std::string json_of(const Report& report, bool has_passed);
// One file, with no script and no outside asset.
std::string page_of(const Report& report);

// The rest is what the table and the page share.

// The headings, then a row for each item. Empty if there is none.
using Cells = std::vector<std::vector<std::string>>;
Cells finding_cells(const Report& report);
Cells speed_cells(const Report& report);

// The first differing token, in a sentence.
std::string mismatch_text(const Mismatch& mismatch);

// A shell command that sends it, or else the engine's flags and the request.
std::string command_of(const Exchange& exchange);

}  // namespace lockstep::audit
