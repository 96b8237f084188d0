// Reads a call that is written as XML-like elements, whose values are bare text with no escapes.
#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "text/reply/reading/call_scanner.h"

namespace lockstep {

// A call is `before_name`, the name, `after_name`, its arguments and `call_end`. An argument is
// `before_key`, the key, `after_key`, `before_value`, the value and `value_end`.
struct ElementForm {
  std::string_view before_name;
  std::string_view after_name;
  std::string_view before_key;
  std::string_view after_key;
  std::string_view before_value;
  std::string_view value_end;
  std::string_view call_end;
  bool pads_values = false;  // with a newline at each end, which is not part of the value
};

// `tools` and `form` must outlive the scanner.
std::unique_ptr<CallScanner> make_element_scanner(std::span<const Tool> tools,
                                                  const ElementForm& form);

}  // namespace lockstep
