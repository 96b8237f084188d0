// Finding the receipts in a file that a user has saved.
#pragma once

#include <string>
#include <vector>

#include "base/json_field.h"
#include "cli/input/text_file.h"

namespace lockstep::cli {

// It stays JSON until its turn, since reading it compiles its grammar and decodes its pictures.
struct FoundReceipt {
  std::string name;  // its file, and its number there unless it is alone
  JsonField json;
  bool is_in_reply = false;
};

// The file has receipts or a server's replies with receipts in them: one, one on each line, an
// array of them, or a stream's events. Raises if it has none. If it is damaged part of the way
// through, `found` has those before the damage.
void find_receipts(TextFile file, std::vector<FoundReceipt>& found);

}  // namespace lockstep::cli
