#include "cli/input/receipt_files.h"

#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/json_value.h"
#include "cli/input/records.h"
#include "library/receipt_json.h"

namespace lockstep::cli {
namespace {

bool is_event_stream(std::string_view text) {
  return text.starts_with("data:") || text.starts_with("event:") || text.starts_with(':');
}

// Each event's JSON stays on its own line, so that messages can name it.
std::string json_lines_of_events(std::string_view text) {
  constexpr std::string_view kData = "data: {";
  std::string lines;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    const std::string_view line = text.substr(start, end - start);
    if (line.starts_with(kData)) lines += line.substr(kData.size() - 1);
    lines += '\n';
  }
  return lines;
}

std::vector<JsonField> receipts_in(const JsonField& record) {
  if (record[kReceiptVersionKey]) return {record};
  std::vector<JsonField> holders = record["choices"].items();
  holders.push_back(record["response"].value().is_object() ? record["response"] : record);
  std::vector<JsonField> found;
  for (const JsonField& holder : holders) {
    if (holder["receipt"]) found.push_back(holder["receipt"]);
  }
  return found;
}

}  // namespace

void for_each_receipt(TextFile file, FunctionRef<void(NamedReceipt)> take) {
  const bool is_stream = is_event_stream(file.text);
  if (is_stream) file.text = json_lines_of_events(file.text);
  // A receipt is named only once it is known whether another follows.
  std::vector<NamedReceipt> unsent;
  size_t count = 0;
  const auto check = [](std::string_view record) { check_receipt_size(record); };
  for_each_record(
      file, "receipt",
      [&](const RecordName& /*place*/, const JsonField& record) {
        const std::vector<JsonField> found = receipts_in(record);
        // Only the last of a stream's events, or of Ollama's lines, has the receipt.
        if (found.empty() && !is_stream && !record["done"].is_among("[false]")) {
          fail(ErrorKind::kCorrupt,
               "this is not a receipt, nor a reply to a request with \"receipt\": true");
        }
        for (const JsonField& each : found) {
          unsent.push_back({fmt::format("{}#{}", file.name, ++count), read_receipt(each)});
          if (unsent.size() > 1) take(std::move(unsent.front()));
          unsent.erase(unsent.begin(), unsent.end() - 1);
        }
      },
      check);
  if (count == 0) fail(ErrorKind::kCorrupt, "{} has no receipt", file.name);
  if (count == 1) unsent[0].name = file.name;
  take(std::move(unsent[0]));
}

}  // namespace lockstep::cli
