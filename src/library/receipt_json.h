// Receipts and verdicts as JSON values. docs/receipts.md describes the format, which every later
// release has to read.
#pragma once

#include <string_view>

#include "base/json_field.h"
#include "lockstep/receipt.h"

namespace lockstep {

inline constexpr std::string_view kReceiptVersionKey = "lockstep_receipt";
inline constexpr int kReceiptVersion = 1;

// In the order of the enumerators. These names, and those of the call syntaxes, are in files that
// users keep, so none may change.
inline constexpr std::string_view kReasoningStartNames[] = {"never", "optional", "open"};
inline constexpr std::string_view kToolChoiceNames[] = {"auto", "none", "required"};

// In the order of Verdict::Kind.
inline constexpr const char* kVerdictNames[] = {"passed",       "other_model", "other_token",
                                                "other_ending", "other_text",  "other_logprobs",
                                                "not_checked"};

Json json_of(const Receipt& receipt);
// Raises kLimit if `json` is too large to be parsed, and kCorrupt if it repeats a key, whose other
// value nothing would check. It leaves any other fault to the parser.
void check_receipt_text(std::string_view json);
// Raises as parse_receipt() does.
Receipt read_receipt(const JsonField& root);

// The members that the command and the libraries all give.
Json json_of(const Verdict& verdict);

}  // namespace lockstep
