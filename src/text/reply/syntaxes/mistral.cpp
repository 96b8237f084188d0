// Mistral's two forms of calls: [TOOL_CALLS]f[ARGS]{...}, which may have [CALL_ID] and an id after
// the name, and Nemo's [TOOL_CALLS][{"name": f, "arguments": {...}}].
#include "text/reply/call_syntax.h"
#include "text/reply/reading/named_call_scanner.h"
#include "text/reply/reading/tagged_reader.h"
#include "text/reply/syntaxes/json_list.h"

namespace lockstep {
namespace {

constexpr TagPair kMistralTags = {"[TOOL_CALLS]", ""};
constexpr NamedCallForm kMistralCall = {.before_id = "[CALL_ID]", .after_name = "[ARGS]"};
constexpr TaggedForm kMistralForm = {.tags = kMistralTags,
                                     .make_scanner = make_named_call_scanner_of<kMistralCall>,
                                     .inner_tag = kMistralCall.after_name};
constexpr TaggedForm kMistralListForm = {kMistralTags, make_json_list_scanner};

}  // namespace

const CallSyntax& mistral_syntax() {
  static const CallSyntax syntax = {
      .name = "mistral",
      .markers = {kMistralTags.open, kMistralCall.before_id, kMistralCall.after_name},
      .opening = kMistralTags.open,
      .make_reader = make_tagged_reader_of<kMistralForm>,
      .before_group = kMistralTags.open,
      .after_name = kMistralCall.after_name,
      .group_separator = "",
  };
  return syntax;
}

const CallSyntax& mistral_list_syntax() {
  static const CallSyntax syntax =
      make_json_list_syntax<kMistralListForm>("mistral_list", "[TOOL_CALLS][", "]");
  return syntax;
}

}  // namespace lockstep
