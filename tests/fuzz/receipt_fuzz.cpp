// Fuzzes files of receipts, and checks whatever is read from them on a tiny model.
#include <cstdint>

#include "base/error.h"
#include "cli/input/receipt_files.h"
#include "library/receipt_json.h"
#include "lockstep/engine.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace lockstep;
  static Engine engine(
      LOCKSTEP_FIXTURES "/caller",
      {.threads = 1, .context_tokens = 128, .cache_bytes = 1 << 20, .draft = "none"});
  std::vector<Receipt> receipts;
  try {
    std::vector<cli::FoundReceipt> found;
    cli::find_receipts(cli::decode_text("fuzzed", {reinterpret_cast<const char*>(data), size}),
                       found);
    for (const cli::FoundReceipt& each : found) receipts.push_back(read_receipt(each.json));
  } catch (const Error&) {
    return 0;  // a typed error is the right answer to most inputs
  }
  for (Receipt& receipt : receipts) {
    const std::string json = receipt_to_json(receipt);
    LOCKSTEP_CHECK(receipt_to_json(parse_receipt(json)) == json);
    receipt.fingerprint = engine.fingerprint();
  }
  for (const Verdict& verdict : engine.verify(receipts))
    LOCKSTEP_CHECK(verdict.message == printable(verdict.message));
  return 0;
}
