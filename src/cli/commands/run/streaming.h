// Showing one answer as it is made, and what there is to say about it afterwards.
#pragma once

#include "cli/commands/run/answers.h"
#include "cli/commands/run/receipt_file.h"

namespace lockstep::cli {

// Ctrl-C ends the answer early. The result's text is the answer without a channel of reasoning.
Result stream_answer(RunModel& model, const Request& request, const RunSettings& settings,
                     ReceiptFile& receipts);

}  // namespace lockstep::cli
