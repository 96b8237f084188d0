#include "cli/input/receipt_files.h"

#include <algorithm>

#include "base/error.h"
#include "base/json_value.h"
#include "cli/input/records.h"
#include "library/receipt_json.h"

namespace lockstep::cli {
namespace {

bool is_event_stream(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of('\n')));
  return text.starts_with("data:") || text.starts_with("event:") || text.starts_with(':');
}

// Each event's JSON stays on its own line, so that messages can name it.
std::string json_lines_of_events(std::string_view text) {
  constexpr std::string_view kData = "data:";
  std::string lines;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    const std::string_view line = text.substr(start, end - start);
    if (line.starts_with(kData) && first_character(line.substr(kData.size())) == '{')
      lines += line.substr(kData.size());
    lines += '\n';
  }
  return lines;
}

std::vector<JsonField> receipts_in_reply(const JsonField& reply) {
  const JsonField whole = reply["response"].value().is_object() ? reply["response"] : reply;
  if (whole["receipt"]) return {whole["receipt"]};
  const std::vector<JsonField> choices = reply["choices"].items();
  std::vector<JsonField> receipts;
  for (const JsonField& choice : choices) {
    if (choice["receipt"]) receipts.push_back(choice["receipt"]);
  }
  if (!receipts.empty() && receipts.size() < choices.size())
    fail(ErrorKind::kCorrupt, "only some of the reply's choices have a receipt");
  return receipts;
}

// Of a stream's chunks or of Ollama's lines, only the last has the receipt.
bool is_piece_of_reply(const JsonField& record) {
  return record["done"].is_among("[false]") ||
         record["object"].is_among(R"(["chat.completion.chunk"])");
}

}  // namespace

void find_receipts(TextFile file, std::vector<FoundReceipt>& found) {
  const bool is_stream = is_event_stream(file.text);
  if (is_stream) file.text = json_lines_of_events(file.text);
  size_t count = 0;
  const auto take = [&](const RecordName& /*place*/, const JsonField& record) {
    const bool is_reply = !record[kReceiptVersionKey];
    const std::vector<JsonField> receipts =
        is_reply ? receipts_in_reply(record) : std::vector{record};
    if (receipts.empty() && !is_stream && !is_piece_of_reply(record)) {
      fail(ErrorKind::kCorrupt,
           "this is not a receipt, nor a reply to a request with \"receipt\": true");
    }
    for (const JsonField& each : receipts)
      found.push_back({fmt::format("{}#{}", file.name, ++count), each, is_reply});
  };
  for_each_record(file, "receipt", take, [](std::string_view text) { check_receipt_text(text); });
  if (count == 0) fail(ErrorKind::kCorrupt, "{} has no receipt", file.name);
  if (count == 1) found.back().name = file.name;
}

}  // namespace lockstep::cli
