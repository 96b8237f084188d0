// Finding the receipts in a file that a user has saved.
#pragma once

#include <string>

#include "base/function_ref.h"
#include "cli/input/text_file.h"
#include "lockstep/receipt.h"

namespace lockstep::cli {

struct NamedReceipt {
  std::string name;  // its file, and its place there unless it is alone
  Receipt receipt;
};

// The file has receipts or a server's replies with receipts in them: one, one on each line, an
// array of them, or a stream's events. Raises if it has none.
void for_each_receipt(TextFile file, FunctionRef<void(NamedReceipt)> take);

}  // namespace lockstep::cli
