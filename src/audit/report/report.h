// A report in each of its forms. Whatever a server has sent stays text in all of them.
#pragma once

#include "audit/finding.h"

namespace lockstep::audit {

std::string table_of(const Report& report);
// The requests behind each finding that fails.
std::string reproductions_of(const Report& report, Requirement requirement);
std::string json_of(const Report& report, bool has_passed);
// One file, with no script and no outside asset.
std::string page_of(const Report& report);

}  // namespace lockstep::audit
