// What `verify` says about one receipt.
#pragma once

#include <string>

#include "cli/input/receipt_files.h"
#include "lockstep/engine.h"

namespace lockstep::cli {

enum class ReportForm { kFull, kQuiet, kJson };

// `engine` is null if the model could not be opened with the receipt's settings.
std::string verdict_report(ReportForm form, const Engine* engine, const FoundReceipt& found,
                           const Receipt& receipt, const Verdict& verdict);

}  // namespace lockstep::cli
