// Calls of the form <tool_call>[{"name": f, "arguments": {...}}]</tool_call>. A model whose
// template has no known syntax is asked to write these, and SmolLM2 was trained to.
#include "text/reply/syntaxes/json_list.h"

namespace lockstep {
namespace {

constexpr TaggedForm kBuiltInForm = {{"<tool_call>", "</tool_call>"}, make_json_list_scanner};

}  // namespace

const CallSyntax& built_in_syntax() {
  static const CallSyntax syntax =
      make_json_list_syntax<kBuiltInForm>("built_in", "<tool_call>[", "]</tool_call>");
  return syntax;
}

}  // namespace lockstep
