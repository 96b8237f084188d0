// Calls of the form <TOOLCALL>[{"name": f, "arguments": {...}}]</TOOLCALL>, as Nemotron Nano 2
// writes them.
#include "text/reply/syntaxes/json_list.h"

namespace lockstep {
namespace {

constexpr TaggedForm kNemotronForm = {{"<TOOLCALL>", "</TOOLCALL>"}, make_json_list_scanner};

}  // namespace

const CallSyntax& nemotron_syntax() {
  static const CallSyntax syntax =
      make_json_list_syntax<kNemotronForm>("nemotron", "<TOOLCALL>[", "]</TOOLCALL>");
  return syntax;
}

}  // namespace lockstep
