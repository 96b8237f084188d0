// What the writer and the reader of receipts share. These names, and those of the call syntaxes,
// are in files that users keep, so none may change.
#pragma once

#include <string_view>

namespace lockstep {

inline constexpr int kReceiptVersion = 1;

// In the order of the enumerators.
inline constexpr std::string_view kReasoningStartNames[] = {"never", "optional", "open"};
inline constexpr std::string_view kToolChoiceNames[] = {"auto", "none", "required"};

}  // namespace lockstep
